#include "capture/write/chunk_writer.hpp"

#include <algorithm>

namespace reprise::capture {
namespace {

constexpr std::uint32_t kFullPack = 1 << 30;
constexpr std::uint64_t kSmallestPreallocation = 256 << 10;  // below it, the call costs more than it saves

std::uint64_t size_in_pack(std::span<const EncodedChunk> chunks) {
  std::uint64_t size = 0;
  for (const EncodedChunk& chunk : chunks) size += sizeof chunk.header + chunk.payload.size();
  return size;
}

}  // namespace

void write_chunk_index(const ProcessFiles& files, std::span<const ChunkPlace> places, Seal& seal) {
  const ByteView index = std::as_bytes(places);
  File::create(files.chunk_index()).append(index);
  seal.chunks = places.size();
  seal.chunk_index = hash_bytes(index);
}

ChunkWriter::Pack& ChunkWriter::take_pack() {
  if (idle_packs_.empty()) {
    const auto number = static_cast<std::uint32_t>(packs_.size());
    File file = File::create(files_.pack(number));
    const bool preallocates = file.gains_from_preallocation();
    return packs_.emplace_back(Pack{std::move(file), number, 0, preallocates});
  }
  Pack* pack = idle_packs_.back();
  idle_packs_.pop_back();
  return *pack;
}

void ChunkWriter::store(std::vector<Chunk> chunks, Effort effort, const Admit& admit) {
  std::ranges::sort(chunks, {}, &Chunk::hash);
  chunks.erase(
      std::unique(chunks.begin(), chunks.end(), [](const Chunk& a, const Chunk& b) { return a.hash == b.hash; }),
      chunks.end());
  std::unique_lock lock{mutex_};
  std::erase_if(chunks, [&](const Chunk& chunk) { return chunk.hash.is_zero() || stored_.contains(chunk.hash); });
  lock.unlock();
  if (chunks.empty()) return;

  thread_local std::array<Bytes, kLargestBatch> buffers;
  std::array<EncodedChunk, kLargestBatch> encoded{};
  for (std::size_t i = 0; i < chunks.size(); ++i) encoded.at(i) = encode_chunk(chunks[i], effort, buffers.at(i));
  const auto batch = std::span{encoded}.first(chunks.size());
  admit(size_in_pack(batch));
  write(batch);
}

void ChunkWriter::store_difference(const Chunk& chunk, const Chunk& base) {
  std::unique_lock lock{mutex_};
  if (chunk.hash.is_zero() || stored_.contains(chunk.hash)) return;
  // Reading a chunk never takes more than two records.
  const bool stands_alone = base.hash.is_zero() || differences_.contains(base.hash);
  lock.unlock();
  if (stands_alone) return store(chunk.hash, chunk.bytes);
  Bytes buffer;
  const EncodedChunk encoded = encode_difference(chunk, base, buffer);
  write({&encoded, 1});
}

// A chunk counts as stored only once it is written, so two threads may rarely both write it. That is harmless, whereas
// a state that named a chunk still on its way would be lost in a crash.
void ChunkWriter::write(std::span<const EncodedChunk> chunks) {
  std::vector<ByteView> pieces;
  for (const auto& [header, payload] : chunks) pieces.insert(pieces.end(), {object_bytes(header), payload});
  std::unique_lock lock{mutex_};
  Pack& pack = take_pack();
  lock.unlock();
  if (const std::uint64_t size = size_in_pack(chunks); pack.preallocates && size >= kSmallestPreallocation)
    pack.file->preallocate(pack.size, size);
  pack.file->append(std::move(pieces));
  lock.lock();
  for (const auto& [header, payload] : chunks) {
    stored_.add({header.hash, pack.number, pack.size});
    if (header.codec == Codec::difference) differences_.insert(header.hash);
    pack.size += sizeof header + header.stored_size;
  }
  if (pack.size < kFullPack) {
    idle_packs_.push_back(&pack);
  } else {
    pack.file.reset();
  }
}

void ChunkWriter::finish(Seal& seal) {
  const std::lock_guard lock{mutex_};
  write_chunk_index(files_, stored_.sorted(), seal);
  for (const Pack& pack : packs_) seal.pack_sizes.push_back(pack.size);
}

}  // namespace reprise::capture
