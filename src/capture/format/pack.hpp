#pragma once

// The records of pack files, and the entries of the index over them.

#include <functional>
#include <optional>

#include "base/file.hpp"
#include "base/hash.hpp"

namespace reprise::capture {

enum class Codec : std::uint32_t { raw, zstd, zstd_planes_of_2, zstd_planes_of_4, difference };

struct PackHeader {
  std::uint64_t check;  // of the rest of the header
  std::uint32_t magic;
  Codec codec;
  Hash hash;
  std::uint32_t size;
  std::uint32_t stored_size;
  std::uint64_t stored_check;
};
static_assert(sizeof(PackHeader) == 48);

struct ChunkPlace {
  Hash hash;
  std::uint32_t pack;
  std::uint32_t offset;

  bool operator==(const ChunkPlace&) const = default;
};
static_assert(sizeof(ChunkPlace) == 24);

enum class Effort { normal, hurried };

struct Chunk {
  Hash hash;  // of the bytes
  ByteView bytes;
};

struct EncodedChunk {
  PackHeader header;
  ByteView payload;  // the chunk's own bytes, or part of `buffer`
};

PackHeader raw_header(Hash hash, std::uint32_t size);
EncodedChunk encode_chunk(const Chunk& chunk, Effort effort, Bytes& buffer);
// As its difference from a chunk of the same size, if that takes less room.
EncodedChunk encode_difference(const Chunk& chunk, const Chunk& base, Bytes& buffer);

// The checksum of a compressed record finds any damage since it was written, in a fraction of the time.
enum class Verification { checksums, contents };

// The rest throw Damage. Without a way to read its base, a difference is damage.
using ReadBase = std::function<Bytes(Hash)>;

// Nothing when the file ends before the record does, or has room for it and no record yet.
std::optional<PackHeader> read_pack_header(const File& pack, std::uint64_t offset);
// Gives each whole record's offset and header, and returns where the last one ends.
std::uint64_t list_records(const File& pack, std::uint64_t offset,
                           const std::function<void(std::uint64_t, const PackHeader&)>& visit);
// Those between two offsets, in one read.
void verify_records(const File& pack, std::uint64_t start, std::uint64_t end, Verification depth,
                    const ReadBase& read_base);
Bytes read_chunk(const File& pack, std::uint64_t offset, Hash expected, const ReadBase& read_base = {});

}  // namespace reprise::capture
