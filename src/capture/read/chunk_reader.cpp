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
  for (std::uint32_t pack = 0; pack < packs_.size(); ++pack)
    listed_[pack] = list_records(packs_[pack], listed_[pack], [&](std::uint64_t offset, const PackHeader& header) {
      places_.push_back({header.hash, pack, static_cast<std::uint32_t>(offset)});
    });
  std::ranges::sort(places_.begin() + known, places_.end(), {}, &ChunkPlace::hash);
  std::ranges::inplace_merge(places_, places_.begin() + known, {}, &ChunkPlace::hash);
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

ReadBase ChunkReader::base_reader() const {
  return [this](Hash base) { return read_chunk(packs_[place_of(base).pack], place_of(base).offset, base); };
}

std::uint64_t ChunkReader::stored_size(Hash hash) const {
  if (hash.is_zero()) return 0;
  return sizeof(PackHeader) +
         read_pack_header(packs_[place_of(hash).pack], place_of(hash).offset).value_or(PackHeader{}).stored_size;
}

Bytes ChunkReader::read(Hash hash, std::uint64_t size) const {
  if (hash.is_zero()) return Bytes(size);
  // Chunks that differ only in their trailing zeros share a hash, and one stored copy.
  const ChunkPlace& place = place_of(hash);
  Bytes bytes = read_chunk(packs_[place.pack], place.offset, hash, base_reader());
  bytes.resize(size);
  return bytes;
}

Bytes ChunkReader::read_image(const Module& module) const {
  Bytes image;
  for (const Hash hash : module.chunks)
    append(image, read(hash, std::min<std::uint64_t>(kChunkSize, module.size - image.size())));
  return image;
}

void ChunkReader::verify(Verification depth, const std::function<void(std::uint64_t)>& progress) const {
  for (const File& pack : packs_) {
    std::vector<std::uint64_t> batches;  // where each begins
    const std::uint64_t end = list_records(pack, 0, [&](std::uint64_t offset, const PackHeader&) {
      if (batches.empty() || offset - batches.back() >= kChunkSize / 2) batches.push_back(offset);
    });
    if (sealed_ && end != pack.size())
      fail<Damage>("{} is damaged at byte {}; copy or record the capture again", pack.path().string(), end);
    batches.push_back(end);
    parallel_for(batches.size() - 1, [&](std::size_t i) {
      verify_records(pack, batches[i], batches[i + 1], depth, base_reader());
      progress(batches[i + 1] - batches[i]);
    });
  }
}

}  // namespace reprise::capture
