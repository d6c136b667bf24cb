#include "capture/read/chunk_reader.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace reprise::capture {

ChunkReader::ChunkReader(ProcessFiles files, const std::optional<Seal>& seal)
    : files_{std::move(files)}, sealed_{seal.has_value()} {
  if (!seal) {
    read_on();
    return;
  }
  while (packs_.size() < seal->pack_sizes.size()) packs_.push_back(File::open(files_.pack(packs_.size())));
  const File index = File::open(files_.chunk_index());
  places_.resize(index.size() / sizeof(ChunkPlace));
  const std::span bytes = std::as_writable_bytes(std::span{places_});
  index.read_some(0, bytes);
  if (hash_bytes(bytes) != seal->chunk_index ||
      std::ranges::any_of(places_, [&](const ChunkPlace& place) { return place.pack >= packs_.size(); }))
    fail<Damage>("{} is damaged; copy the capture again, or delete {} to have the index rebuilt", index.path().string(),
                 files_.seal().string());
}

void ChunkReader::read_on() {
  while (is_present(files_.pack(packs_.size()))) packs_.push_back(File::open(files_.pack(packs_.size())));
  listed_.resize(packs_.size());
  const auto known = std::ssize(places_);
  for (std::uint32_t pack = 0; pack < packs_.size(); ++pack) listed_[pack] = list_pack(pack, listed_[pack], places_);
  std::ranges::sort(places_.begin() + known, places_.end(), {}, &ChunkPlace::hash);
  std::ranges::inplace_merge(places_, places_.begin() + known, {}, &ChunkPlace::hash);
}

std::uint64_t ChunkReader::list_pack(std::uint32_t pack, std::uint64_t offset, std::vector<ChunkPlace>& places) const {
  while (const auto header = read_pack_header(packs_[pack], offset)) {
    places.push_back({header->hash, pack, static_cast<std::uint32_t>(offset)});
    offset += sizeof(PackHeader) + header->stored_size;
  }
  return offset;
}

const ChunkPlace* ChunkReader::find(Hash hash) const {
  const auto place = std::ranges::lower_bound(places_, hash, {}, &ChunkPlace::hash);
  return place != places_.end() && place->hash == hash ? &*place : nullptr;
}

const ChunkPlace& ChunkReader::place_of(Hash hash) const {
  const ChunkPlace* place = find(hash);
  if (place == nullptr)
    fail<Damage>("{} lacks chunk {}: a pack file is missing or cut short; copy or record the capture again",
                 files_.folder().string(), to_hex(object_bytes(hash)));
  return *place;
}

Bytes ChunkReader::read_at(const ChunkPlace& place) const {
  return read_chunk(packs_[place.pack], place.offset, place.hash,
                    [this](Hash base) { return read_chunk(packs_[place_of(base).pack], place_of(base).offset, base); });
}

std::uint64_t ChunkReader::stored_size(Hash hash) const {
  if (hash.is_zero()) return 0;
  return sizeof(PackHeader) +
         read_pack_header(packs_[place_of(hash).pack], place_of(hash).offset).value_or(PackHeader{}).stored_size;
}

Bytes ChunkReader::read(Hash hash, std::uint64_t size) const {
  if (hash.is_zero()) return Bytes(size);
  // Chunks that differ only in their trailing zeros share a hash, and one stored copy.
  Bytes bytes = read_at(place_of(hash));
  bytes.resize(size);
  return bytes;
}

Bytes ChunkReader::read_image(const Module& module) const {
  Bytes image;
  for (const Hash hash : module.chunks)
    append(image, read(hash, std::min<std::uint64_t>(kChunkSize, module.size - image.size())));
  return image;
}

void ChunkReader::verify(const std::function<void(std::uint64_t)>& progress) const {
  for (std::uint32_t pack = 0; pack < packs_.size(); ++pack) {
    std::vector<ChunkPlace> places;
    const std::uint64_t end = list_pack(pack, 0, places);
    if (sealed_ && end != packs_[pack].size())
      fail<Damage>("{} is damaged at byte {}; copy or record the capture again", packs_[pack].path().string(), end);
    parallel_for(places.size(), [&](std::size_t i) { read_at(places[i]); });
    progress(end);
  }
}

}  // namespace reprise::capture
