#include "record/flight/chunk_files.hpp"

namespace reprise::interpose {

ChunkFiles::Place ChunkFiles::take(std::uint32_t size) {
  const std::lock_guard lock{mutex_};
  if (std::vector<Place>& free = free_places(size); !free.empty()) {
    const Place place{free.back().offset, free.back().file, size};
    free.pop_back();
    return place;
  }
  const std::uint64_t room = std::bit_ceil(size);
  admit_(room);
  const std::uint32_t file = next_to_grow_++ % kCount;
  if (!files_.at(file)) files_.at(file) = File::create_nameless(folder_ / fmt::format("spool-{}", file));
  return {std::exchange(sizes_.at(file), sizes_.at(file) + room), file, size};
}

ChunkFiles::Place ChunkFiles::put(ByteView bytes) {
  const Place place = take(static_cast<std::uint32_t>(bytes.size()));
  files_.at(place.file).value().write_at(place.offset, bytes);
  return place;
}

void ChunkFiles::give_back(const Place& place) {
  const std::lock_guard lock{mutex_};
  free_places(place.size).push_back(place);
}

Bytes ChunkFiles::read(const Place& place) const {
  return files_.at(place.file).value().read(place.offset, place.size);
}

void ChunkFiles::discard(std::uint32_t file) {
  const std::lock_guard lock{mutex_};
  // A forked child may have the file open too.
  if (std::optional<File>& open = files_.at(file)) open->clear();
  files_.at(file).reset();
}

}  // namespace reprise::interpose
