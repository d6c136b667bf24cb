#include "device/allocation_tracker.hpp"

#include "capture/arguments.hpp"

namespace reprise::interpose {

void AllocationTracker::add(std::uint64_t pointer, capture::Allocation allocation) {
  if (allocation.size == 0) return;
  // Whatever was here has gone by some call that is not tracked, such as a graph's free node.
  release({pointer, allocation.size});
  {
    const std::lock_guard lock{mutex_};
    allocation.id = next_id_++;
    address_of_[pointer] = allocation.address;
    by_address_[allocation.address] = allocation;
  }
  observer_.allocated(allocation);
}

template <class Test>
AllocationTracker::Released AllocationTracker::take(AddressSpan pointers, const Stream* in_stream, const Test& test) {
  Released released;
  {
    const std::lock_guard lock{mutex_};
    for (auto entry = address_of_.lower_bound(pointers.address);
         entry != address_of_.end() && entry->first - pointers.address < pointers.size;) {
      const auto allocation = by_address_.find(entry->second);
      if (allocation == by_address_.end() || !test(allocation->second)) {
        ++entry;
        continue;
      }
      released.emplace_back(entry->first, std::move(allocation->second));
      by_address_.erase(allocation);
      entry = address_of_.erase(entry);
    }
  }
  // Outside the lock: the observer may wait for the GPU.
  for (const auto& [pointer, allocation] : released) observer_.releasing(allocation, in_stream);
  return released;
}

AllocationTracker::Released AllocationTracker::release(AddressSpan pointers, const Stream* in_stream) {
  return take(pointers, in_stream, [](const capture::Allocation&) { return true; });
}

void AllocationTracker::release_context(std::uint32_t context) {
  take({0, UINT64_MAX}, nullptr, [=](const capture::Allocation& allocation) { return allocation.context == context; });
}

void AllocationTracker::restore(const Released& released) {
  for (const auto& [pointer, allocation] : released) add(pointer, allocation);
}

void AllocationTracker::find_roots(LaunchDetails& launch) {
  const std::lock_guard lock{mutex_};
  const auto holding = [&](std::uint64_t address) -> const capture::Allocation* {
    const auto next = by_address_.upper_bound(address);
    return next != by_address_.begin() && std::prev(next)->second.holds(address) ? &std::prev(next)->second : nullptr;
  };
  capture::Launch& record = launch.record;
  capture::each_possible_pointer(record.arguments, [&](std::size_t /*offset*/, std::uint64_t value) {
    // A pointer may mark the end of its buffer.
    if (const auto* below = holding(value - 1); below != nullptr && !below->holds(value))
      launch.roots.push_back(below->address);
    const capture::Allocation* allocation = holding(value);
    if (allocation == nullptr) return;
    launch.roots.push_back(allocation->address);
    if (!allocation->tracked)
      record.gap = fmt::format("an argument points into {} memory, which is not recorded", name_of(allocation->kind));
    if (allocation->context != record.context) record.gap = "an argument points into the memory of another context";
  });
  std::ranges::sort(launch.roots);
  launch.roots.erase(std::unique(launch.roots.begin(), launch.roots.end()), launch.roots.end());
}

}  // namespace reprise::interpose
