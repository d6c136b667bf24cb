#pragma once

#include <compare>

#include "base/bytes.hpp"
#include "base/hash_term.hpp"

namespace reprise {

// The content hash. It detects accidents, and is no defence against someone who sets out to forge one.
struct Hash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool is_zero() const { return (low | high) == 0; }
  auto operator<=>(const Hash&) const = default;  // NOLINT(modernize-use-nullptr)
};

Hash hash_bytes(ByteView bytes);
// Of each kChunkSize bytes in turn, on several cores.
std::vector<Hash> hash_chunks(ByteView bytes);
ByteView chunk_of(ByteView bytes, std::size_t index);
// The hash is a sum over words, so this depends only on the words in which the two differ.
Hash difference_of(Hash one, Hash other);
inline std::uint64_t checksum(ByteView bytes) { return hash_bytes(bytes).low; }

}  // namespace reprise
