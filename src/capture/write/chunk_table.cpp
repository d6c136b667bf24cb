#include "capture/write/chunk_table.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace reprise::capture {

std::size_t ChunkTable::Part::find(Hash hash) const {
  std::size_t at = hash.low << kPartBits >> (64 - std::countr_zero(places.size()));
  while (places[at].hash != hash && !places[at].hash.is_zero()) at = (at + 1) & (places.size() - 1);
  return at;
}

bool ChunkTable::contains(Hash hash) const {
  const Part& part = parts_.at(part_of(hash));
  return part.places[part.find(hash)].hash == hash;
}

void ChunkTable::add(const ChunkPlace& place) {
  if (contains(place.hash)) return;
  Part& part = parts_.at(part_of(place.hash));
  part.places[part.find(place.hash)] = place;
  if (++part.used * 4 < part.places.size() * 3) return;
  for (const ChunkPlace& old : std::exchange(part.places, std::vector<ChunkPlace>(2 * part.places.size())))
    if (!old.hash.is_zero()) part.places[part.find(old.hash)] = old;
}

std::vector<ChunkPlace> ChunkTable::sorted() const {
  std::size_t count = 0;
  for (const Part& part : parts_) count += part.used;
  std::vector<ChunkPlace> places;
  places.reserve(count);
  for (const Part& part : parts_) {
    std::ranges::copy_if(part.places, std::back_inserter(places),
                         [](const ChunkPlace& place) { return !place.hash.is_zero(); });
    std::ranges::sort(places.end() - static_cast<std::ptrdiff_t>(part.used), places.end(), {}, &ChunkPlace::hash);
  }
  return places;
}

}  // namespace reprise::capture
