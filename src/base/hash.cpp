#include "base/hash.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>

#include "base/thread.hpp"

namespace reprise {
#ifdef __x86_64__
namespace {

constexpr std::size_t kWordsAtOnce = 4;

// The sum over whole groups of words. Each 64-bit lane holds a 32-bit lane of one word, under an upper half of junk
// that the multiplication ignores. Compilers do not find this by themselves, and it is several times faster.
[[gnu::target("avx2")]] Word sum_with_avx2(ByteView bytes) {
  __m256i index = _mm256_set_epi64x(3, 1, 2, 0);  // the order that unpacking leaves
  __m256i sums[4] = {};
  for (std::size_t at = 0; at < bytes.size(); at += kWordsAtOnce * sizeof(Word)) {
    const __m256i first = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&bytes[at]));
    const __m256i second = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&bytes[at + sizeof first]));
    __m256i x = _mm256_unpacklo_epi64(first, second);
    __m256i z = _mm256_unpackhi_epi64(first, second);
    __m256i y = _mm256_srli_epi64(x, 32);
    __m256i w = _mm256_srli_epi64(z, 32);
    const __m256i is_zero = _mm256_cmpeq_epi64(x | z, _mm256_setzero_si256());
    for (std::uint64_t round = 0; round < kPhiloxRounds; ++round) {
      const __m256i product0 = _mm256_mul_epu32(x, _mm256_set1_epi64x(kPhiloxFactor0));
      const __m256i product1 = _mm256_mul_epu32(z, _mm256_set1_epi64x(kPhiloxFactor1));
      x = _mm256_srli_epi64(product1, 32) ^ y ^ (index + _mm256_set1_epi64x(round * kPhiloxStep0));
      z = _mm256_srli_epi64(product0, 32) ^ w ^ _mm256_set1_epi64x(round * kPhiloxStep1);
      y = product1;
      w = product0;
    }
    const __m256i lanes[] = {x, y, z, w};
    for (int lane = 0; lane < 4; ++lane)
      sums[lane] = _mm256_add_epi32(sums[lane], _mm256_andnot_si256(is_zero, lanes[lane]));
    index += _mm256_set1_epi64x(kWordsAtOnce);
  }
  std::array<std::uint32_t, 4> total{};
  for (int lane = 0; lane < 4; ++lane)
    for (std::size_t word = 0; word < kWordsAtOnce; ++word) total[lane] += static_cast<std::uint32_t>(sums[lane][word]);
  return std::bit_cast<Word>(total);
}

}  // namespace
#endif

Hash hash_bytes(ByteView bytes) {
#ifdef __x86_64__
  const std::size_t grouped =
      __builtin_cpu_supports("avx2") ? round_down(bytes.size(), kWordsAtOnce * sizeof(Word)) : 0;
  Word sum = grouped != 0 ? sum_with_avx2(bytes.first(grouped)) : Word{};
#else
  const std::size_t grouped = 0;
  Word sum{};
#endif
  for (std::size_t at = grouped; at < bytes.size(); at += sizeof(Word)) {
    Word word{};
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    sum = absorb(sum, word, static_cast<std::uint32_t>(at / sizeof word));
  }
  return std::bit_cast<Hash>(sum);
}

ByteView chunk_of(ByteView bytes, std::size_t index) {
  const ByteView rest = bytes.subspan(index * kChunkSize);
  return rest.first(std::min<std::size_t>(kChunkSize, rest.size()));
}

std::vector<Hash> hash_chunks(ByteView bytes) {
  std::vector<Hash> hashes(round_up(bytes.size(), kChunkSize) / kChunkSize);
  parallel_for(hashes.size(), [&](std::size_t i) { hashes[i] = hash_bytes(chunk_of(bytes, i)); });
  return hashes;
}

Hash difference_of(Hash one, Hash other) {
  const auto [x, y, z, w] = std::bit_cast<Word>(one);
  const auto less = std::bit_cast<Word>(other);
  return std::bit_cast<Hash>(Word{x - less.x, y - less.y, z - less.z, w - less.w});
}

}  // namespace reprise
