#include "capture/memory/memory_state.hpp"

#include <unordered_set>

#include "base/error.hpp"

namespace reprise::capture {
namespace {

std::uint64_t layout_term(const Allocation& allocation) {
  const std::array<std::uint64_t, 4> facts{allocation.id, allocation.size, static_cast<std::uint64_t>(allocation.kind),
                                           checksum(bytes_of(allocation.name))};
  // Twice, since the hash is a sum over its words, and so is the layout over its allocations.
  return checksum(object_bytes(hash_bytes(object_bytes(facts))));
}

}  // namespace

void MemoryState::add(const Allocation& allocation) {
  remove(allocation.id);
  entries_[allocation.id].allocation = allocation;
  layout_ += layout_term(allocation);
  by_address_[allocation.context][allocation.address] = allocation.id;
}

void MemoryState::remove(std::uint32_t id) {
  textures_.erase(id);
  const auto node = entries_.extract(id);
  if (node.empty()) return;
  nonzero_chunks_ -= node.mapped().chunks.nonzero_count();
  const Allocation& allocation = node.mapped().allocation;
  layout_ -= layout_term(allocation);
  auto& places = by_address_[allocation.context];
  if (const auto place = places.find(allocation.address); place != places.end() && place->second == id)
    places.erase(place);
  if (places.empty()) by_address_.erase(allocation.context);
}

void MemoryState::add(const Block& block) {
  for (const Block* old = nullptr; (old = block_from(block.address)) != nullptr && old->address < block.end();)
    blocks_.erase(blocks_.find(old->address));
  blocks_[block.address] = block;
}

void MemoryState::follow(const Record& record) {
  if (const auto* allocation = std::get_if<Allocation>(&record)) add(*allocation);
  if (const auto* texture = std::get_if<Texture>(&record)) add(*texture);
  if (const auto* block = std::get_if<Block>(&record)) add(*block);
  if (const auto* free = std::get_if<Free>(&record)) remove(free->id);
  if (const auto* free = std::get_if<BlockFree>(&record)) blocks_.erase(free->address);
}

const Block* MemoryState::block_from(std::uint64_t address) const {
  auto next = blocks_.upper_bound(address);
  if (next != blocks_.begin() && std::prev(next)->second.holds(address)) --next;
  return next == blocks_.end() ? nullptr : &next->second;
}

const Block* MemoryState::block_at(std::uint64_t address) const {
  const Block* block = block_from(address);
  return block != nullptr && block->holds(address) ? block : nullptr;
}

void MemoryState::check(const ChunkChange& change) const {
  const Allocation* allocation = find(change.allocation);
  if (allocation == nullptr || chunk_offset(change.chunk) >= allocation->size)
    fail("it changes chunk {} of allocation {}, which does not exist", change.chunk, change.allocation);
}

void MemoryState::apply(std::span<const ChunkChange> changes) {
  auto entry = entries_.end();
  for (const ChunkChange& change : changes) {
    if (entry == entries_.end() || entry->first != change.allocation) entry = entries_.find(change.allocation);
    if (entry == entries_.end() || chunk_offset(change.chunk) >= entry->second.allocation.size) check(change);
    ChunkHashes& chunks = entry->second.chunks;
    nonzero_chunks_ -= chunks.nonzero_count();
    chunks.set(change.chunk, change.hash);
    nonzero_chunks_ += chunks.nonzero_count();
  }
}

std::vector<ChunkChange> MemoryState::changes_to(std::uint32_t context, const std::vector<ChunkChange>& wanted) const {
  std::vector<ChunkChange> changes;
  std::unordered_map<std::uint32_t, std::unordered_set<std::uint32_t>> named;
  for (const ChunkChange& change : wanted) {
    named[change.allocation].insert(change.chunk);
    if (change.hash != hash(change.allocation, change.chunk)) changes.push_back(change);
  }
  for (const auto& [id, entry] : entries_)
    for (const auto& [chunk, held] : entry.chunks.nonzero())
      if (entry.allocation.context == context && !named[id].contains(chunk)) changes.push_back({id, chunk, {}});
  return changes;
}

std::vector<ChunkChange> MemoryState::changes_within(const MemoryState& wanted) const {
  std::vector<ChunkChange> changes;
  for (const auto& [id, entry] : wanted.entries_) {
    for (const auto& [chunk, now] : entry.chunks.nonzero())
      if (now != hash(id, chunk)) changes.push_back({id, chunk, now});
    for (const auto& [chunk, held] : entries_.at(id).chunks.nonzero())
      if (entry.chunks.at(chunk).is_zero()) changes.push_back({id, chunk, {}});
  }
  return changes;
}

std::vector<std::uint32_t> MemoryState::absent_from(const MemoryState& other) const {
  std::vector<std::uint32_t> ids;
  for (const auto& [id, entry] : entries_)
    if (other.find(id) == nullptr) ids.push_back(id);
  return ids;
}

StateChange MemoryState::nonzero() const {
  StateChange everything;
  for (const auto& [id, entry] : entries_)
    for (const auto& [chunk, hash] : entry.chunks.nonzero()) everything.chunks.push_back({id, chunk, hash});
  return everything;
}

MemoryState MemoryState::only(const Excerpt& excerpt) const {
  MemoryState part;
  for (const auto& [id, chunks] : excerpt) {
    part.add(entries_.at(id).allocation);
    for (const std::uint32_t chunk : chunks) part.apply({id, chunk, hash(id, chunk)});
  }
  return part;
}

const Allocation* MemoryState::find(std::uint32_t id) const {
  const auto entry = entries_.find(id);
  return entry == entries_.end() ? nullptr : &entry->second.allocation;
}

const Allocation* MemoryState::holding(std::uint64_t address) const {
  const Allocation* found = nullptr;
  for (const auto& [context, places] : by_address_) {
    const auto next = places.upper_bound(address);
    const Allocation* below = next == places.begin() ? nullptr : find(std::prev(next)->second);
    if (below != nullptr && below->holds(address) && (found == nullptr || context == context_)) found = below;
  }
  return found;
}

AddressRange MemoryState::bounds() const {
  AddressRange bounds{by_address_.empty() ? 0 : kAddressLimit, 0};
  for (const auto& [context, places] : by_address_) {
    const Allocation& highest = *find(places.rbegin()->second);
    bounds = {std::min(bounds.start, places.begin()->first), std::max(bounds.end, highest.address + highest.size)};
  }
  return bounds;
}

Hash MemoryState::hash(std::uint32_t allocation, std::uint32_t chunk) const {
  const auto entry = entries_.find(allocation);
  return entry == entries_.end() ? Hash{} : entry->second.chunks.at(chunk);
}

}  // namespace reprise::capture
