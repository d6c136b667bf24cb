#pragma once

#include <map>
#include <mutex>

#include "device/observer.hpp"

namespace reprise::interpose {

// The live allocations, by the pointer that the program holds.
class AllocationTracker {
 public:
  explicit AllocationTracker(Observer& observer) : observer_{observer} {}

  // Gives it its id. For host memory, `pointer` may differ from the address on the GPU.
  void add(std::uint64_t pointer, capture::Allocation allocation);

  using Released = std::vector<std::pair<std::uint64_t, capture::Allocation>>;
  // Those whose pointer lies in the span. They must be released before the driver frees them.
  Released release(AddressSpan pointers, const Stream* in_stream = nullptr);
  void release_context(std::uint32_t context);
  // For when the driver then refuses to free them.
  void restore(const Released& released);

  // Adds the pointers in the launch's arguments to its roots, and a gap if one leads where snapshots cannot follow.
  void find_roots(LaunchDetails& launch);

 private:
  template <class Test>
  Released take(AddressSpan pointers, const Stream* in_stream, const Test& test);

  Observer& observer_;
  std::mutex mutex_;
  std::map<std::uint64_t, capture::Allocation> by_address_;
  std::map<std::uint64_t, std::uint64_t> address_of_;
  std::uint32_t next_id_ = 0;
};

}  // namespace reprise::interpose
