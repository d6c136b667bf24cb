#include "record/flight/chunk_cache.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace reprise::interpose {

void ChunkCache::store(const capture::Chunk& chunk, const std::function<numeric::TypeSet()>& suspect_types) {
  if (chunk.hash.is_zero()) return;
  Shard& shard = shard_of(chunk.hash);
  const auto is_there = [&] {
    const auto found = shard.chunks.find(chunk.hash);
    if (found != shard.chunks.end()) ++found->second.holds;
    return found != shard.chunks.end() || shard.is_closed;
  };
  std::unique_lock lock{shard.mutex};
  if (is_there()) return;
  lock.unlock();
  const numeric::TypeSet types = suspect_types ? suspect_types() : ~numeric::TypeSet{};
  lock.lock();
  if (!is_there()) shard.chunks.emplace(chunk.hash, Held{files_.put(chunk), 1, types});
}

void ChunkCache::hold(Hash hash) {
  Shard& shard = shard_of(hash);
  const std::lock_guard lock{shard.mutex};
  if (const auto found = shard.chunks.find(hash); found != shard.chunks.end()) ++found->second.holds;
}

void ChunkCache::release(Hash hash) {
  Shard& shard = shard_of(hash);
  const std::lock_guard lock{shard.mutex};
  const auto found = shard.chunks.find(hash);
  if (found == shard.chunks.end() || --found->second.holds != 0) return;
  files_.give_back(found->second.place);
  shard.chunks.erase(found);
}

ChunkCache::Held ChunkCache::find(Hash hash) const {
  Shard& shard = shard_of(hash);
  const std::lock_guard lock{shard.mutex};
  const auto found = shard.chunks.find(hash);
  if (found == shard.chunks.end()) fail("chunk {} was not kept; please report this", to_hex(object_bytes(hash)));
  return found->second;
}

Bytes ChunkCache::read(Hash hash, std::uint64_t size) const {
  Bytes bytes = hash.is_zero() ? Bytes{} : files_.read(find(hash).place);
  bytes.resize(size);
  return bytes;
}

numeric::TypeSet ChunkCache::suspect_types(Hash hash) const {
  return hash.is_zero() ? numeric::TypeSet{} : find(hash).suspect_types;
}

void ChunkCache::close() {
  for (Shard& shard : shards_) {
    const std::lock_guard lock{shard.mutex};
    shard.chunks.clear();
    shard.is_closed = true;
  }
}

void ChunkCache::write_index(const capture::ProcessFiles& files, capture::Seal& seal) {
  std::vector<capture::ChunkPlace> places;
  for (Shard& shard : shards_) {
    const std::lock_guard lock{shard.mutex};
    for (const auto& [hash, held] : shard.chunks) places.push_back({hash, held.place.file, held.place.offset});
  }
  std::ranges::sort(places, {}, &capture::ChunkPlace::hash);
  capture::write_chunk_index(files, places, seal);
  seal.pack_sizes = files_.sizes();
}

void ChunkCache::empty_into(capture::ChunkWriter& writer, std::vector<Hash> wanted) {
  std::erase(wanted, Hash{});
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  std::array<std::vector<std::pair<Hash, ChunkFiles::Place>>, ChunkFiles::kMostFiles> by_file;
  for (const Hash hash : wanted) {
    const ChunkFiles::Place place = find(hash).place;
    by_file.at(place.file).emplace_back(hash, place);
  }
  // Before any file goes, since a chunk that is being stored may go to any of them.
  close();
  for (std::uint32_t file = 0; file < ChunkFiles::kMostFiles; ++file) {
    const auto& own = by_file.at(file);
    parallel_for(own.size(), [&](std::size_t i) { writer.store(own[i].first, files_.read(own[i].second)); });
    files_.discard(file);
  }
}

}  // namespace reprise::interpose
