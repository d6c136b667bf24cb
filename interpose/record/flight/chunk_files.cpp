#include "record/flight/chunk_files.hpp"

namespace reprise::interpose {

ChunkFiles::Place ChunkFiles::take(std::uint32_t size) {
  const std::lock_guard lock{mutex_};
  if (std::vector<Place>& free = free_places(size); !free.empty()) {
    const Place place{free.back().offset, free.back().file, size};
    free.pop_back();
    return place;
  }
  const std::uint64_t room = header_size() + std::bit_ceil(size);
  options_.admit(room);
  std::optional<std::uint32_t>& file = growing_.at(next_to_grow_++ % kGrowing);
  if (!file || sizes_[*file] + room > UINT32_MAX) {
    if (sizes_.size() == kMostFiles) fail("the chunks that are kept take 1 TiB, which is the limit");
    files_.at(sizes_.size()) = options_.create(sizes_.size());
    file = sizes_.size();
    sizes_.push_back(0);
  }
  return {static_cast<std::uint32_t>(std::exchange(sizes_[*file], sizes_[*file] + room)), *file, size};
}

ChunkFiles::Place ChunkFiles::put(const capture::Chunk& chunk) {
  static constexpr std::array<std::byte, kChunkSize / 2> kZeros{};
  const Place place = take(static_cast<std::uint32_t>(chunk.bytes.size()));
  // A record fills its place, so that the next begins where it ends. Zeros at the end do not change a hash.
  const capture::PackHeader header = capture::raw_header(chunk.hash, std::bit_ceil(place.size));
  const ByteView padding = std::span{kZeros}.first(options_.are_packs ? header.size - place.size : 0);
  files_.at(place.file)
      .value()
      .write_at(place.offset, {object_bytes(header).first(header_size()), chunk.bytes, padding});
  return place;
}

std::vector<std::uint64_t> ChunkFiles::sizes() {
  const std::lock_guard lock{mutex_};
  return sizes_;
}

void ChunkFiles::give_back(const Place& place) {
  const std::lock_guard lock{mutex_};
  free_places(place.size).push_back(place);
}

Bytes ChunkFiles::read(const Place& place) const {
  return files_.at(place.file).value().read(place.offset + header_size(), place.size);
}

void ChunkFiles::discard(std::uint32_t file) {
  const std::lock_guard lock{mutex_};
  // A forked child may have the file open too.
  if (std::optional<File>& open = files_.at(file)) open->clear();
  files_.at(file).reset();
}

}  // namespace reprise::interpose
