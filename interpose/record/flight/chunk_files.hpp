#pragma once

#include <array>
#include <mutex>

#include "capture/write/chunk_writer.hpp"

namespace reprise::interpose {

// The room that the cache's chunks lie in. A place that is given back is used again, whichever file it is in, so the
// files together are as large as the most that was held at once. Thread-safe.
class ChunkFiles {
 public:
  static constexpr std::uint32_t kMostFiles = 256;

  struct Options {
    std::function<File(std::uint32_t number)> create;
    capture::ChunkWriter::Admit admit;
    bool are_packs = false;  // another process can then read them
  };
  struct Place {
    std::uint32_t offset;
    std::uint32_t file;
    std::uint32_t size;
  };

  explicit ChunkFiles(Options options) : options_{std::move(options)} {}

  Place put(const capture::Chunk& chunk);
  void give_back(const Place& place);
  Bytes read(const Place& place) const;
  std::vector<std::uint64_t> sizes();
  // Nothing may be put from then on.
  void discard(std::uint32_t file);

 private:
  // Writes to one file wait for each other, so several grow in turn.
  static constexpr std::uint32_t kGrowing = 32;

  // Room is a power of two, so that sizes that come and go cannot leave ever more holes.
  std::vector<Place>& free_places(std::uint32_t size) { return free_places_.at(std::bit_width(size - 1)); }
  std::uint32_t header_size() const { return options_.are_packs ? sizeof(capture::PackHeader) : 0; }
  Place take(std::uint32_t size);

  Options options_;
  std::mutex mutex_;
  std::array<std::optional<File>, kMostFiles> files_;
  std::vector<std::uint64_t> sizes_;
  std::array<std::optional<std::uint32_t>, kGrowing> growing_;
  std::uint32_t next_to_grow_ = 0;
  std::array<std::vector<Place>, std::bit_width(kChunkSize)> free_places_;
};

}  // namespace reprise::interpose
