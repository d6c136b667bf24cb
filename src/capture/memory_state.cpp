#include "capture/memory_state.hpp"

#include "base/error.hpp"

namespace reprise::capture {

void MemoryState::add(const Allocation& allocation) {
  remove(allocation.id);
  entries_[allocation.id].allocation = allocation;
  by_address_[allocation.address] = allocation.id;
}

void MemoryState::remove(std::uint32_t id) {
  const auto node = entries_.extract(id);
  if (node.empty()) return;
  nonzero_chunks_ -= node.mapped().chunks.size();
  const auto place = by_address_.find(node.mapped().allocation.address);
  if (place != by_address_.end() && place->second == id) by_address_.erase(place);
}

void MemoryState::check(const ChunkChange& change) const {
  const Allocation* allocation = find(change.allocation);
  if (allocation == nullptr || chunk_offset(change.chunk) >= allocation->size)
    fail("it changes chunk {} of allocation {}, which does not exist", change.chunk, change.allocation);
}

void MemoryState::apply(const ChunkChange& change) {
  check(change);
  auto& chunks = entries_[change.allocation].chunks;
  if (change.hash.is_zero()) {
    nonzero_chunks_ -= chunks.erase(change.chunk);
  } else {
    nonzero_chunks_ += chunks.insert_or_assign(change.chunk, change.hash).second;
  }
}

const Allocation* MemoryState::find(std::uint32_t id) const {
  const auto entry = entries_.find(id);
  return entry == entries_.end() ? nullptr : &entry->second.allocation;
}

const Allocation* MemoryState::holding(std::uint64_t address) const {
  const auto next = by_address_.upper_bound(address);
  const Allocation* below = next == by_address_.begin() ? nullptr : find(std::prev(next)->second);
  return below != nullptr && below->holds(address) ? below : nullptr;
}

Hash MemoryState::hash(std::uint32_t allocation, std::uint32_t chunk) const {
  const auto entry = entries_.find(allocation);
  if (entry == entries_.end()) return {};
  const auto found = entry->second.chunks.find(chunk);
  return found == entry->second.chunks.end() ? Hash{} : found->second;
}

}  // namespace reprise::capture
