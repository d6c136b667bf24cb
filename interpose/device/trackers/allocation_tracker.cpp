#include "device/trackers/allocation_tracker.hpp"

#include "capture/memory/arguments.hpp"
#include "device/caller.hpp"

namespace reprise::interpose {
namespace {

using capture::Allocation;
using capture::MemoryKind;

constexpr AddressSpan kEverywhere{0, UINT64_MAX};
constexpr std::uint64_t kFarthestBase = 1 << 20;
constexpr std::uint64_t kFarthestBaseInNeighbour = 64;

// Its proxy thread and its peers write these buffers at any time, and only collectives use them. Pointers to them lie
// in GPU memory, so they would be in every snapshot. NCCL has the CUDA runtime linked in, and so is the direct caller.
bool is_for_nccl(MemoryKind kind) {
  return (kind == MemoryKind::pinned || kind == MemoryKind::registered || kind == MemoryKind::imported) &&
         calling_library().starts_with("libnccl");
}

}  // namespace

AllocationTracker::Entry* AllocationTracker::holding(std::uint64_t address, Entries::iterator above) {
  Entry* below = above == by_address_.begin() ? nullptr : &std::prev(above)->second;
  return below != nullptr && below->allocation.holds(address) ? below : nullptr;
}

void AllocationTracker::count(const Allocation& allocation, std::int64_t sign) {
  if (const std::uint64_t end = allocation.address + allocation.size; !allocation.tracked || is_shared(allocation.kind))
    sign > 0 ? void(outside_[end] = allocation.address) : void(outside_.erase(end));
  const bool is_managed = allocation.kind == MemoryKind::managed;
  if (!allocation.tracked || (is_host_writable(allocation.kind) && !is_managed)) return;
  Usage& usage = usage_[allocation.context];
  usage.on_gpu += sign * allocation.size;
  if (is_managed) usage.managed += sign * allocation.size;
}

Allocation AllocationTracker::add_quietly(std::uint64_t pointer, Allocation allocation) {
  const std::lock_guard lock{mutex_};
  allocation.id = new_id();
  address_of_[pointer] = allocation.address;
  by_address_[allocation.address] = {allocation};
  count(allocation, 1);
  return allocation;
}

std::uint32_t AllocationTracker::add(std::uint64_t pointer, Allocation allocation) {
  if (allocation.size == 0) return 0;
  release({pointer, allocation.size}, {.is_gone = true});
  if (observer_.checkpoint_lock() == nullptr && is_for_nccl(allocation.kind)) return 0;
  allocation = add_quietly(pointer, std::move(allocation));
  observer_.allocated(allocation);

  std::unique_lock lock{mutex_};
  const Usage usage = usage_[allocation.context];
  lock.unlock();
  if (usage.managed != 0 && usage.on_gpu > usage.room) {
    observer_.unsupported(kTooMuchManaged);
    const auto is_managed = [&](const Allocation& other) {
      return other.kind == MemoryKind::managed && other.context == allocation.context && other.tracked;
    };
    rename(kEverywhere, is_managed, [](Allocation& managed) { managed.tracked = false; });
  }
  return allocation.id;
}

bool AllocationTracker::has_room_for_managed(std::uint32_t context, std::uint64_t size, std::uint64_t free) {
  const std::lock_guard lock{mutex_};
  Usage& usage = usage_[context];
  if (usage.managed == 0) usage.room = usage.on_gpu + free - free / 16;
  return size <= free && usage.on_gpu + size <= usage.room;
}

AllocationTracker::Released AllocationTracker::take(AddressSpan pointers, Release how, const Test& test) {
  Released released;
  std::vector<Allocation> views;
  {
    const std::lock_guard changing{changing_};
    const std::lock_guard lock{mutex_};
    for (auto place = address_of_.lower_bound(pointers.address);
         place != address_of_.end() && place->first - pointers.address < pointers.size;) {
      const auto entry = by_address_.find(place->second);
      if (entry == by_address_.end() || !test(entry->second.allocation)) {
        ++place;
        continue;
      }
      count(entry->second.allocation, -1);
      std::ranges::move(entry->second.views, std::back_inserter(views));
      released.emplace_back(place->first, std::move(entry->second.allocation));
      viewed_.erase(entry->first);
      by_address_.erase(entry);
      place = address_of_.erase(place);
    }
  }
  // Outside the lock: the observer may wait for the GPU.
  for (const Allocation& view : views) observer_.releasing(view, {});
  for (const auto& [pointer, allocation] : released) observer_.releasing(allocation, how);
  return released;
}

AllocationTracker::Released AllocationTracker::release(AddressSpan pointers, Release how) {
  return take(pointers, how, [](const Allocation&) { return true; });
}

void AllocationTracker::release_context(std::uint32_t context) {
  take(kEverywhere, {}, [=](const Allocation& allocation) { return allocation.context == context; });
}

void AllocationTracker::restore(const Released& released) {
  for (const auto& [pointer, allocation] : released) add(pointer, allocation);
}

void AllocationTracker::rename(AddressSpan pointers, const Test& test, const std::function<void(Allocation&)>& change) {
  const std::lock_guard changing{changing_};
  for (auto& [pointer, allocation] : take(pointers, {.only_renamed = true}, test)) {
    change(allocation);
    observer_.allocated(add_quietly(pointer, allocation));
  }
}

void AllocationTracker::mark_exported(std::uint64_t address) {
  const auto is_private = [](const Allocation& allocation) {
    return !is_shared(allocation.kind) && !allocation.module;
  };
  if (const auto found = place_of(address))
    rename({found->address, 1}, is_private, [](Allocation& allocation) { allocation.kind = MemoryKind::exported; });
}

std::optional<Allocation> AllocationTracker::place_of(std::uint64_t address) {
  const std::lock_guard lock{mutex_};
  const Entry* entry = holding(address);
  return entry != nullptr ? std::optional{entry->allocation} : std::nullopt;
}

std::vector<std::uint64_t> AllocationTracker::private_memory(std::uint32_t context) {
  const std::lock_guard lock{mutex_};
  std::vector<std::uint64_t> addresses;
  for (const auto& [address, entry] : by_address_)
    if (entry.allocation.context == context && !is_shared(entry.allocation.kind)) addresses.push_back(address);
  return addresses;
}

bool AllocationTracker::add_view(std::uint64_t address, std::uint32_t context, const CanReach& can_reach) {
  const std::lock_guard changing{changing_};
  std::optional<Allocation> view = place_of(address);
  if (!view || !can_reach(*view)) return false;
  {
    const std::lock_guard lock{mutex_};
    std::vector<Allocation>& views = holding(address)->views;
    if (std::ranges::count(views, context, &Allocation::context) != 0) return true;
    view =
        Allocation{new_id(), context, is_shared(view->kind) ? view->kind : MemoryKind::peer, view->address, view->size};
    views.push_back(*view);
    viewed_.insert(view->address);
  }
  observer_.allocated(*view);
  return true;
}

void AllocationTracker::drop_views() {
  std::vector<Allocation> views;
  {
    const std::lock_guard changing{changing_};
    const std::lock_guard lock{mutex_};
    for (const std::uint64_t address : std::exchange(viewed_, {}))
      std::ranges::move(std::exchange(by_address_.at(address).views, {}), std::back_inserter(views));
  }
  for (const Allocation& view : views) observer_.releasing(view, {});
}

bool AllocationTracker::may_lead_outside(ByteView arguments) {
  const std::lock_guard lock{mutex_};
  if (outside_.empty()) return false;
  bool may_lead = false;
  const auto look_at = [&](std::size_t /*offset*/, std::uint64_t value) {
    const auto next = outside_.lower_bound(value);
    may_lead |= next != outside_.end() && next->second <= value + std::min(kFarthestBase, next->first - next->second);
  };
  const std::uint64_t lowest = outside_.begin()->second;
  capture::each_possible_pointer(arguments, look_at,
                                 {lowest - std::min(lowest, kFarthestBase), outside_.rbegin()->first + 1});
  return may_lead;
}

void AllocationTracker::find_roots(LaunchDetails& launch, ByteView arguments, const CanReach& can_reach) {
  capture::Launch& record = launch.record;
  std::set<std::uint64_t> foreign;
  {
    const std::lock_guard lock{mutex_};
    if (by_address_.empty()) return;
    const std::uint64_t lowest = by_address_.begin()->first;
    const std::uint64_t highest = by_address_.rbegin()->first + by_address_.rbegin()->second.allocation.size;
    const auto add_roots = [&](std::size_t /*offset*/, std::uint64_t value) {
      const auto above = by_address_.upper_bound(value);
      const Entry* entry = holding(value, above);
      const Entry* below =
          holding(value - 1, entry != nullptr && entry->allocation.address == value ? std::prev(above) : above);
      // The base of an array whose indices start above 0 lies below it, and may fall into its neighbour.
      if (above != by_address_.end()) {
        const std::uint64_t reach = below != nullptr ? kFarthestBaseInNeighbour : entry != nullptr ? 0 : kFarthestBase;
        if (above->first - value <= std::min(reach, above->second.allocation.size))
          launch.roots.push_back(above->first);
      }
      // A pointer may mark the end of its buffer.
      if (below != nullptr && below != entry) launch.roots.push_back(value - 1);
      if (entry == nullptr) return;
      const Allocation& allocation = entry->allocation;
      launch.roots.push_back(value);
      if (!allocation.tracked) {
        record.skip_reason =
            fmt::format("an argument points into {} memory that is not recorded", name_of(allocation.kind));
      } else if (allocation.context != record.context) {
        foreign.insert(allocation.address);
        if (!is_shared(allocation.kind)) launch.other_contexts.insert(allocation.context);
      }
    };
    capture::each_possible_pointer(arguments, add_roots, {lowest - std::min(lowest, kFarthestBase), highest + 1});
  }
  for (const std::uint64_t address : foreign)
    if (!add_view(address, record.context, can_reach))
      record.skip_reason = "an argument points into the memory of another context";
}

}  // namespace reprise::interpose
