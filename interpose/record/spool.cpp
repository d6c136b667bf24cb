#include "record/spool.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace reprise::interpose {

void Spool::store(const capture::Chunk& chunk, const std::function<numeric::TypeSet()>& suspect_types) {
  if (chunk.hash.is_zero()) return;
  Shard& shard = shards_.at(shard_number(chunk.hash));
  const auto is_there = [&] {
    const auto found = shard.places.find(chunk.hash);
    if (found != shard.places.end()) ++found->second.holds;
    return found != shard.places.end() || shard.is_closed;
  };
  std::unique_lock lock{shard.mutex};
  if (is_there()) return;
  lock.unlock();
  Place place{0, static_cast<std::uint32_t>(chunk.bytes.size()), 1,
              suspect_types ? suspect_types() : ~numeric::TypeSet{}};
  lock.lock();
  if (is_there()) return;

  std::vector<std::uint64_t>& free = shard.free_offsets.at(size_class(place.size));
  if (free.empty()) {
    const std::uint64_t room = std::bit_ceil(place.size);
    admit_(room);
    if (!shard.file) shard.file = File::create_nameless(folder_ / fmt::format("spool-{}", shard_number(chunk.hash)));
    free.push_back(std::exchange(shard.size, shard.size + room));
  }
  place.offset = free.back();
  shard.file->write_at(place.offset, chunk.bytes);
  free.pop_back();
  shard.places.emplace(chunk.hash, place);
}

void Spool::hold(Hash hash) {
  Shard& shard = shards_.at(shard_number(hash));
  const std::lock_guard lock{shard.mutex};
  if (const auto found = shard.places.find(hash); found != shard.places.end()) ++found->second.holds;
}

void Spool::release(Hash hash) {
  Shard& shard = shards_.at(shard_number(hash));
  const std::lock_guard lock{shard.mutex};
  const auto found = shard.places.find(hash);
  if (found == shard.places.end() || --found->second.holds != 0) return;
  shard.free_offsets.at(size_class(found->second.size)).push_back(found->second.offset);
  shard.places.erase(found);
}

Spool::Place Spool::place_of(Hash hash) const {
  Shard& shard = shards_.at(shard_number(hash));
  const std::lock_guard lock{shard.mutex};
  const auto found = shard.places.find(hash);
  if (found == shard.places.end()) fail("chunk {} was not kept; please report this", to_hex(object_bytes(hash)));
  return found->second;
}

Bytes Spool::read(Hash hash, std::uint64_t size) const {
  Bytes bytes(size);
  if (hash.is_zero()) return bytes;
  const Place place = place_of(hash);
  shards_.at(shard_number(hash))
      .file->read_some(place.offset, std::span{bytes}.first(std::min<std::uint64_t>(size, place.size)));
  return bytes;
}

numeric::TypeSet Spool::suspect_types(Hash hash) const {
  return hash.is_zero() ? numeric::TypeSet{} : place_of(hash).suspect_types;
}

void Spool::empty_into(capture::ChunkWriter& writer, std::vector<Hash> wanted) {
  std::erase(wanted, Hash{});
  std::ranges::sort(wanted, {}, [](Hash hash) { return std::pair{shard_number(hash), hash}; });
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  for (std::size_t number = 0; number < kShards; ++number) {
    const std::span own{std::ranges::lower_bound(wanted, number, {}, shard_number),
                        std::ranges::upper_bound(wanted, number, {}, shard_number)};
    parallel_for(own.size(), [&](std::size_t i) { writer.store(own[i], read(own[i], place_of(own[i]).size)); });
    Shard& shard = shards_.at(number);
    const std::lock_guard lock{shard.mutex};
    // A forked child may have the file open too.
    if (shard.file) shard.file->clear();
    shard.file.reset();
    shard.places.clear();
    shard.is_closed = true;
  }
}

}  // namespace reprise::interpose
