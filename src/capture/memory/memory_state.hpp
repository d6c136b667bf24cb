#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>

#include "capture/format/records.hpp"
#include "capture/format/state_change.hpp"
#include "capture/memory/chunk_hashes.hpp"
#include "capture/memory/excerpt.hpp"

namespace reprise::capture {

// The live allocations of a process at one moment, with the hash of every chunk.
class MemoryState {
 public:
  struct Entry {
    Allocation allocation;
    ChunkHashes chunks;
  };

  void add(const Allocation& allocation);
  void add(const Texture& texture) { textures_[texture.id] = texture; }
  void add(const Block& block);
  void remove(std::uint32_t id);
  // Does what the record says of allocations, textures or blocks, if it says anything.
  void follow(const Record& record);
  // Throws an Error when the change names a chunk that does not exist.
  void apply(const ChunkChange& change) { apply(std::span{&change, 1}); }
  void apply(std::span<const ChunkChange> changes);
  // The changes after which a context's memory holds these chunks, and zeros everywhere else.
  std::vector<ChunkChange> changes_to(std::uint32_t context, const std::vector<ChunkChange>& wanted) const;
  // The changes after which the allocations of `wanted`, all of which are here, hold what they do there.
  std::vector<ChunkChange> changes_within(const MemoryState& wanted) const;
  // The ids of the allocations that are here, and not there.
  std::vector<std::uint32_t> absent_from(const MemoryState& other) const;
  // Every chunk that is not zero.
  StateChange nonzero() const;
  MemoryState only(const Excerpt& excerpt) const;
  void check(const ChunkChange& change) const;

  const std::map<std::uint32_t, Entry>& entries() const { return entries_; }
  const Allocation* find(std::uint32_t id) const;
  const std::map<std::uint32_t, Texture>& textures() const { return textures_; }
  // Contexts that share memory each have an allocation for it. This prefers that of the context last named.
  const Allocation* holding(std::uint64_t address) const;
  // By address.
  const std::map<std::uint64_t, Block>& blocks() const { return blocks_; }
  // The first that ends after the address, or null.
  const Block* block_from(std::uint64_t address) const;
  const Block* block_at(std::uint64_t address) const;
  // From the lowest address of any allocation to the highest.
  AddressRange bounds() const;
  void look_from(std::uint32_t context) { context_ = context; }
  Hash hash(std::uint32_t allocation, std::uint32_t chunk) const;
  std::uint64_t nonzero_chunks() const { return nonzero_chunks_; }
  // Equal for two states whose allocations have the same ids, sizes, kinds and names.
  std::uint64_t layout() const { return layout_; }

 private:
  std::map<std::uint32_t, Entry> entries_;
  std::map<std::uint32_t, Texture> textures_;
  std::map<std::uint64_t, Block> blocks_;
  std::map<std::uint32_t, std::map<std::uint64_t, std::uint32_t>> by_address_;  // for each context
  std::uint32_t context_ = 0;
  std::uint64_t nonzero_chunks_ = 0;
  std::uint64_t layout_ = 0;
};

inline std::uint64_t chunk_offset(std::uint32_t chunk) { return std::uint64_t{chunk} * kChunkSize; }

inline std::uint64_t chunk_size(const Allocation& allocation, std::uint32_t chunk) {
  return std::min<std::uint64_t>(kChunkSize, allocation.size - chunk_offset(chunk));
}

}  // namespace reprise::capture
