// An observer that warns of each argument that points just past an allocation.
//
//   reprise record --state none --observer libstray_pointers.so -- ./my_program

#include <atomic>
#include <cinttypes>
#include <cstring>
#include <reprise/observer.hpp>

class StrayPointers : public reprise::LaunchObserver {
 public:
  void before(const reprise::ObservedLaunch& launch, const reprise::LiveMemory& memory) override {
    ++launches_;
    for (std::size_t index = 0; index < launch.argument_count; ++index) {
      std::uint64_t pointer = 0;
      if (launch.arguments[index].size != sizeof pointer) continue;
      std::memcpy(&pointer, launch.arguments[index].bytes, sizeof pointer);
      const auto below = memory.below(pointer);
      if (memory.is_valid(pointer, 1) || !below) continue;
      if (const std::uint64_t past = pointer - below->address - below->size; past < (1 << 20))
        std::fprintf(stderr, "launch %" PRIu64 ", of %s: argument %zu is %" PRIu64 " bytes past allocation %u\n",
                     launch.number, launch.kernel, index, past, below->id);
    }
  }

  void finish() override { std::fprintf(stderr, "checked the pointers of %d launches\n", launches_.load()); }

 private:
  std::atomic<int> launches_ = 0;
};

REPRISE_OBSERVER(StrayPointers)
