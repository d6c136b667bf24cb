#pragma once

// A plug-in for `reprise record --observer FILE.so`. It needs C++17, and links to nothing of reprise's.

#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>

#include "reprise/observer_abi.h"

namespace reprise {

using ObservedLaunch = RepriseObservedLaunch;

/// The program's GPU memory, as the driver has given it out. A framework's own blocks lie within these allocations.
class LiveMemory {
 public:
  using Allocation = RepriseAllocation;

  explicit LiveMemory(const RepriseMemory& memory) : memory_{&memory} {}

  std::optional<Allocation> holding(std::uint64_t address) const { return find(memory_->holding, address); }
  /// Whether the range lies in one allocation, or in touching mappings of one reservation.
  bool is_valid(std::uint64_t address, std::uint64_t size) const {
    return memory_->is_valid(memory_->self, address, size) != 0;
  }
  /// The nearest that ends at or before the address.
  std::optional<Allocation> below(std::uint64_t address) const { return find(memory_->below, address); }
  /// The nearest that starts after it.
  std::optional<Allocation> above(std::uint64_t address) const { return find(memory_->above, address); }
  /// The live block of PyTorch's allocator that holds the address, with the size that was requested.
  std::optional<Allocation> block(std::uint64_t address) const { return find(memory_->block, address); }

 private:
  std::optional<Allocation> find(decltype(RepriseMemory::holding) query, std::uint64_t address) const {
    Allocation found{};
    return query(memory_->self, address, &found) != 0 ? std::optional{found} : std::nullopt;
  }

  const RepriseMemory* memory_;
};

/// Derive from this, and name the class in REPRISE_OBSERVER. Methods run on the program's threads, several at a time.
/// They may call CUDA, which is then not recorded. An exception is printed, and the program goes on.
class LaunchObserver {
 public:
  LaunchObserver() = default;
  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;
  virtual ~LaunchObserver() = default;

  virtual void before(const ObservedLaunch& /*launch*/, const LiveMemory& /*memory*/) {}
  /// The launch has been queued, or refused with that CUresult. To see what it wrote, synchronise its stream.
  virtual void after(const ObservedLaunch& /*launch*/, const LiveMemory& /*memory*/, int /*result*/) {}
  /// The program is exiting. The observer is never destroyed, since other threads may still be launching.
  virtual void finish() {}
};

namespace detail {

template <class Body>
void without_throwing(const Body& body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "reprise: the observer failed: %s\n", error.what());
  } catch (...) {
    std::fputs("reprise: the observer failed\n", stderr);
  }
}

template <class Observer>
struct ObserverPlugin {
  explicit ObserverPlugin(const RepriseMemory& live) : memory{live} {}

  static ObserverPlugin& of(void* self) { return *static_cast<ObserverPlugin*>(self); }
  static void before(void* self, const ObservedLaunch* launch) {
    without_throwing([&] { of(self).observer.before(*launch, of(self).memory); });
  }
  static void after(void* self, const ObservedLaunch* launch, int result) {
    without_throwing([&] { of(self).observer.after(*launch, of(self).memory, result); });
  }
  static void finish(void* self) {
    without_throwing([&] { of(self).observer.finish(); });
  }
  static const RepriseObserver* create(const RepriseMemory& live) {
    const RepriseObserver* created = nullptr;
    without_throwing([&] { created = &(new ObserverPlugin{live})->table; });
    return created;
  }

  LiveMemory memory;
  Observer derived;
  LaunchObserver& observer = derived;
  RepriseObserver table{sizeof(RepriseObserver), this, &before, &after, &finish};
};

}  // namespace detail
}  // namespace reprise

#define REPRISE_OBSERVER(Observer)                                                    \
  extern "C" const RepriseObserver* reprise_observer_1(const RepriseMemory* memory) { \
    return ::reprise::detail::ObserverPlugin<Observer>::create(*memory);              \
  }
