#include "capture/memory/launch_memory.hpp"

namespace reprise::capture {
namespace {

std::pair<std::uint32_t, std::uint32_t> place_of(const ChunkChange& change) {
  return {change.allocation, change.chunk};
}

}  // namespace

StateChange LaunchMemory::sorted(StateChange change) {
  std::ranges::sort(change.chunks, {}, place_of);
  std::ranges::sort(change.reached);
  return change;
}

bool LaunchMemory::is_always_in_scope(const Allocation& allocation) const {
  // Such a log has one context at a time, and gives shared memory as an input where it is read.
  if (info_.state == StateLevel::checkpoint) return allocation.tracked;
  return allocation.tracked && allocation.context == launch_.context && info_.scope == Scope::all &&
         !is_shared(allocation.kind);
}

bool LaunchMemory::in_scope(const Allocation& allocation) const {
  return is_always_in_scope(allocation) || (allocation.tracked && allocation.context == launch_.context &&
                                            std::ranges::binary_search(before_.reached, allocation.id));
}

Hash LaunchMemory::hash_after(std::uint32_t allocation, std::uint32_t chunk) const {
  const std::pair place{allocation, chunk};
  const auto change = std::ranges::lower_bound(after_.chunks, place, {}, place_of);
  return change != after_.chunks.end() && place_of(*change) == place ? change->hash : memory_.hash(allocation, chunk);
}

}  // namespace reprise::capture
