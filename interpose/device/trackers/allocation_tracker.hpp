#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "device/observer.hpp"

namespace reprise::interpose {

inline constexpr const char* kTooMuchManaged = "managed memory that the GPU has no room for";

// The live allocations, by the pointer that the program holds. Each belongs to one context. Another context that can
// reach it gets a view of it, an allocation of its own at the same address, when a launch there is given a pointer.
class AllocationTracker {
 public:
  explicit AllocationTracker(Observer& observer) : observer_{observer} {}

  std::uint32_t new_id() { return next_id_++; }
  // Gives it its id, and returns that. For host memory, `pointer` may differ from the address on the GPU.
  std::uint32_t add(std::uint64_t pointer, capture::Allocation allocation);
  // The same, for a caller that tells the observer itself. The addresses must be free.
  capture::Allocation add_quietly(std::uint64_t pointer, capture::Allocation allocation);

  using Released = std::vector<std::pair<std::uint64_t, capture::Allocation>>;
  // Those whose pointer lies in the span. They must be released before the driver frees them.
  Released release(AddressSpan pointers, Release how = {});
  void release_context(std::uint32_t context);
  // For when the driver then refuses to free them.
  void restore(const Released& released);
  // Before any access to another context's memory is taken away.
  void drop_views();
  // From now on, another process may write the allocation that holds this address.
  void mark_exported(std::uint64_t address);

  // `free` is what the driver reports. Once other allocations take the room, managed memory is no longer tracked.
  bool has_room_for_managed(std::uint32_t context, std::uint64_t size, std::uint64_t free);

  std::optional<capture::Allocation> place_of(std::uint64_t address);
  // The addresses of the allocations that only this context's work writes.
  std::vector<std::uint64_t> private_memory(std::uint32_t context);

  // False if no pointer in them leads into or near memory that is shared or not tracked. It is quicker than find_roots.
  bool may_lead_outside(ByteView arguments);

  using CanReach = std::function<bool(const capture::Allocation&)>;
  // Adds the pointers in `arguments` to the launch's roots, and a gap if one leads where snapshots cannot follow.
  void find_roots(LaunchDetails& launch, ByteView arguments, const CanReach& can_reach);

 private:
  struct Entry {
    capture::Allocation allocation;
    std::vector<capture::Allocation> views{};
  };
  struct Usage {
    std::uint64_t on_gpu = 0;  // managed memory included
    std::uint64_t managed = 0;
    std::uint64_t room = 0;  // as measured when no managed memory was live
  };
  using Test = std::function<bool(const capture::Allocation&)>;

  Released take(AddressSpan pointers, Release how, const Test& test);
  void rename(AddressSpan pointers, const Test& test, const std::function<void(capture::Allocation&)>& change);
  bool add_view(std::uint64_t address, std::uint32_t context, const CanReach& can_reach);
  // With `mutex_` held.
  using Entries = std::map<std::uint64_t, Entry>;

  // `above` is the first that starts above the address.
  Entry* holding(std::uint64_t address, Entries::iterator above);
  Entry* holding(std::uint64_t address) { return holding(address, by_address_.upper_bound(address)); }
  void count(const capture::Allocation& allocation, std::int64_t sign);

  Observer& observer_;
  // Held while the observer learns of a change that the program did not ask for, so that no free overtakes it.
  std::recursive_mutex changing_;
  std::mutex mutex_;
  Entries by_address_;
  std::map<std::uint64_t, std::uint64_t> address_of_;
  std::map<std::uint32_t, Usage> usage_;
  std::set<std::uint64_t> viewed_;
  std::map<std::uint64_t, std::uint64_t> outside_;  // the start of each such allocation, by its end
  std::atomic<std::uint32_t> next_id_ = 0;
};

}  // namespace reprise::interpose
