#pragma once

#include <array>
#include <mutex>

#include "capture/write/chunk_writer.hpp"

namespace reprise::interpose {

// The room that the cache's chunks lie in. A place that is given back is used again, whichever file it is in, so the
// files together are as large as the most that was held at once. They have no names, so a process that is killed leaves
// nothing behind. Thread-safe.
class ChunkFiles {
 public:
  // Writes to one file wait for each other.
  static constexpr std::uint32_t kCount = 32;

  struct Place {
    std::uint64_t offset;
    std::uint32_t file;
    std::uint32_t size;
  };

  ChunkFiles(fs::path folder, capture::ChunkWriter::Admit admit)
      : folder_{std::move(folder)}, admit_{std::move(admit)} {}

  Place put(ByteView bytes);
  void give_back(const Place& place);
  Bytes read(const Place& place) const;
  // Nothing may be put from then on.
  void discard(std::uint32_t file);

 private:
  // Room is a power of two, so that sizes that come and go cannot leave ever more holes.
  std::vector<Place>& free_places(std::uint32_t size) { return free_places_.at(std::bit_width(size - 1)); }
  Place take(std::uint32_t size);

  fs::path folder_;
  capture::ChunkWriter::Admit admit_;
  std::mutex mutex_;
  std::array<std::optional<File>, kCount> files_;
  std::array<std::uint64_t, kCount> sizes_{};
  std::uint32_t next_to_grow_ = 0;
  std::array<std::vector<Place>, std::bit_width(kChunkSize)> free_places_;
};

}  // namespace reprise::interpose
