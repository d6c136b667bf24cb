#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

#include "numeric/nonfinite.hpp"
#include "record/flight/chunk_files.hpp"

namespace reprise::interpose {

// Keeps each distinct chunk for as long as something holds it. Thread-safe. The zero hash needs no holding.
class ChunkCache {
 public:
  explicit ChunkCache(ChunkFiles::Options options) : files_{std::move(options)} {}

  // These two each add a hold. `suspect_types` is asked only of a chunk that is new.
  void store(const capture::Chunk& chunk, const std::function<numeric::TypeSet()>& suspect_types = {});
  void hold(Hash hash);
  void release(Hash hash);

  // Of a chunk that is held.
  Bytes read(Hash hash, std::uint64_t size) const;
  numeric::TypeSet suspect_types(Hash hash) const;

  // Copies those chunks, and gives its own room back as it goes. It keeps nothing from then on.
  void empty_into(capture::ChunkWriter& writer, std::vector<Hash> wanted);
  void close();
  // For files that are packs.
  void write_index(const capture::ProcessFiles& files, capture::Seal& seal);

 private:
  // A shard stays locked while one of its chunks is written.
  static constexpr std::size_t kShards = 64;

  struct Held {
    ChunkFiles::Place place;
    std::uint32_t holds;
    numeric::TypeSet suspect_types;
  };
  struct HashOfHash {
    std::size_t operator()(Hash hash) const noexcept { return hash.low; }
  };
  struct Shard {
    std::mutex mutex;
    std::unordered_map<Hash, Held, HashOfHash> chunks;
    bool is_closed = false;
  };

  Shard& shard_of(Hash hash) const { return shards_.at(hash.high % kShards); }
  Held find(Hash hash) const;

  ChunkFiles files_;
  mutable std::array<Shard, kShards> shards_;
};

}  // namespace reprise::interpose
