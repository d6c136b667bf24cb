#pragma once

// The arithmetic of the content hash, compiled for both the host and the GPU. docs/internals/format.md specifies it.

#include <cstdint>

#ifdef __CUDACC__
#define REPRISE_HOST_DEVICE __host__ __device__
#else
#define REPRISE_HOST_DEVICE
#endif

namespace reprise {

// Memory is hashed, stored and compared in chunks of this size, counted from the start of each allocation.
inline constexpr std::uint32_t kChunkSize = 64 << 10;

// Sixteen bytes as four little-endian lanes.
struct alignas(16) Word {
  std::uint32_t x, y, z, w;
};

inline constexpr int kPhiloxRounds = 7;
inline constexpr std::uint32_t kPhiloxFactor0 = 0xD2511F53;
inline constexpr std::uint32_t kPhiloxFactor1 = 0xCD9E8D57;
inline constexpr std::uint32_t kPhiloxStep0 = 0x9E3779B9;
inline constexpr std::uint32_t kPhiloxStep1 = 0xBB67AE85;

// Philox4x32-7 (Salmon et al., SC11) with the key (index, 0): for each index, another permutation of 128 bits.
REPRISE_HOST_DEVICE inline Word philox(Word word, std::uint32_t index) {
  std::uint32_t key0 = index;
  std::uint32_t key1 = 0;
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const std::uint64_t first = std::uint64_t{kPhiloxFactor0} * word.x;
    const std::uint64_t second = std::uint64_t{kPhiloxFactor1} * word.z;
    word = {static_cast<std::uint32_t>(second >> 32) ^ word.y ^ key0, static_cast<std::uint32_t>(second),
            static_cast<std::uint32_t>(first >> 32) ^ word.w ^ key1, static_cast<std::uint32_t>(first)};
    key0 += kPhiloxStep0;
    key1 += kPhiloxStep1;
  }
  return word;
}

REPRISE_HOST_DEVICE inline Word add_lanes(Word a, Word b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

// The hash is a sum, so GPU threads can take the words in any order. A zero word adds nothing: zeros hash to zero,
// and padding changes no hash.
REPRISE_HOST_DEVICE inline Word absorb(Word sum, Word word, std::uint32_t index) {
  return (word.x | word.y | word.z | word.w) == 0 ? sum : add_lanes(sum, philox(word, index));
}

// Linux puts a program's heap, libraries and stack here, and the driver most GPU memory.
inline constexpr std::uint64_t kLowestHostAddress = 0x55ULL << 40;
inline constexpr std::uint64_t kHostAddressEnd = 1ULL << REPRISE_ADDRESS_BITS;
REPRISE_HOST_DEVICE constexpr bool is_like_host_address(std::uint64_t value) {
  return value % 8 == 0 && value >= kLowestHostAddress && value < kHostAddressEnd;
}

}  // namespace reprise
