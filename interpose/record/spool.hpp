#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "capture/chunk_writer.hpp"
#include "numeric/nonfinite.hpp"

namespace reprise::interpose {

// Keeps each distinct chunk for as long as something holds it, and then uses its place again. Its files have no names,
// so a process that is killed leaves nothing behind. Thread-safe. The zero hash needs no holding.
class Spool {
 public:
  Spool(fs::path folder, capture::ChunkWriter::Admit admit) : folder_{std::move(folder)}, admit_{std::move(admit)} {}

  // These two each add a hold. `suspect_types` is asked only of a chunk that is new.
  void store(const capture::Chunk& chunk, const std::function<numeric::TypeSet()>& suspect_types = {});
  void hold(Hash hash);
  void release(Hash hash);

  // Of a chunk that is held.
  Bytes read(Hash hash, std::uint64_t size) const;
  numeric::TypeSet suspect_types(Hash hash) const;

  // Copies those chunks, and gives its own room back as it goes. It keeps nothing from then on.
  void empty_into(capture::ChunkWriter& writer, std::vector<Hash> wanted);

 private:
  // Writes to one file wait for each other.
  static constexpr std::size_t kShards = 32;
  // A place is a power of two, so that sizes that come and go cannot leave ever more holes.
  static constexpr std::size_t kSizeClasses = std::bit_width(kChunkSize);

  struct Place {
    std::uint64_t offset;
    std::uint32_t size;
    std::uint32_t holds;
    numeric::TypeSet suspect_types;
  };
  struct HashOfHash {
    std::size_t operator()(Hash hash) const noexcept { return hash.low; }
  };
  struct Shard {
    std::mutex mutex;
    std::optional<File> file;
    std::uint64_t size = 0;
    std::unordered_map<Hash, Place, HashOfHash> places;
    std::array<std::vector<std::uint64_t>, kSizeClasses> free_offsets;
    bool is_closed = false;
  };

  static std::size_t shard_number(Hash hash) { return hash.high % kShards; }
  static std::size_t size_class(std::uint32_t size) { return std::bit_width(size - 1); }
  Place place_of(Hash hash) const;

  fs::path folder_;
  capture::ChunkWriter::Admit admit_;
  mutable std::array<Shard, kShards> shards_;
};

}  // namespace reprise::interpose
