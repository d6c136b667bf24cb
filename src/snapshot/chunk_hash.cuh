// On the GPU: reading and hashing one chunk with a block.
#pragma once

#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

#ifdef __CUDA_ARCH__
constexpr std::uint32_t kThreads = kBlockThreads;  // as a constant, it turns addresses into offsets

// Hashing at the speed of memory takes the GPU to its power limit, so every instruction counts. From the portable form
// nvcc makes a quarter more of them.
__device__ inline uint2 multiply_wide(std::uint32_t value, std::uint32_t factor) {
  uint2 product;
  asm("{.reg .u64 wide; mul.wide.u32 wide, %2, %3; mov.b64 {%0, %1}, wide;}"
      : "=r"(product.x), "=r"(product.y)
      : "r"(value), "r"(factor));
  return product;
}

__device__ inline Word absorb_quickly(Word sum, Word word, std::uint32_t index) {
  Word term = word;
  for (std::uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const uint2 first = multiply_wide(term.x, kPhiloxFactor0);
    const uint2 second = multiply_wide(term.z, kPhiloxFactor1);
    term = {second.y ^ term.y ^ (index + round * kPhiloxStep0), second.x, first.y ^ term.w ^ round * kPhiloxStep1,
            first.x};
  }
  if ((word.x | word.y | word.z | word.w) != 0) sum = add_lanes(sum, term);
  return sum;
}

// These lines are the first to leave the cache, so what the program has just used stays there for the scan to find.
__device__ inline Word load_streaming(const Word* word) {
  const uint4 loaded = __ldcs(reinterpret_cast<const uint4*>(word));
  return {loaded.x, loaded.y, loaded.z, loaded.w};
}
#else
constexpr std::uint32_t kThreads = 1;
__device__ inline Word absorb_quickly(Word sum, Word word, std::uint32_t index) { return absorb(sum, word, index); }
__device__ inline Word load_streaming(const Word* word) { return *word; }
#endif

// Never reads past the chunk: one invalid read would kill the program's context.
__device__ inline Word load_word(const Slot& slot, std::uint32_t index) {
  const std::uint32_t offset = index * sizeof(Word);
  if (slot.address % sizeof(Word) == 0 && offset + sizeof(Word) <= slot.size)
    return reinterpret_cast<const Word*>(slot.address)[index];
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (std::uint32_t i = 0; i < sizeof(Word) && offset + i < slot.size; ++i) {
    const std::uint64_t byte = reinterpret_cast<const std::uint8_t*>(slot.address)[offset + i];
    low |= i < 8 ? byte << 8 * i : 0;
    high |= i < 8 ? 0 : byte << 8 * (i - 8);
  }
  return {static_cast<std::uint32_t>(low), static_cast<std::uint32_t>(low >> 32), static_cast<std::uint32_t>(high),
          static_cast<std::uint32_t>(high >> 32)};
}

// Each load is issued as an earlier one's word is taken, so that memory never waits for the hashing.
template <class Visit>
__device__ void each_word_of_whole_chunk(const Word* words, Visit visit) {
  constexpr std::uint32_t kInFlight = 5;
  constexpr std::uint32_t kShare = kChunkSize / sizeof(Word) / kThreads;
  const std::uint32_t first = threadIdx.x;
  Word loaded[kInFlight];
  for (std::uint32_t i = 0; i < kInFlight; ++i) loaded[i] = load_streaming(&words[first + i * kThreads]);
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (std::uint32_t i = 0; i < kShare; ++i) {
    const Word word = loaded[i % kInFlight];
    if (i + kInFlight < kShare) loaded[i % kInFlight] = load_streaming(&words[first + (i + kInFlight) * kThreads]);
    visit(word, first + i * kThreads);
  }
}

// Visits this thread's share of the chunk's words, with several loads in flight.
template <class Visit>
__device__ void each_word(const Slot& slot, Visit visit) {
  constexpr std::uint32_t kInFlight = 4;
  const auto* words = reinterpret_cast<const Word*>(slot.address);
  const std::uint32_t aligned_words = slot.address % sizeof(Word) == 0 ? slot.size / sizeof(Word) : 0;
  if (aligned_words * sizeof(Word) == kChunkSize) return each_word_of_whole_chunk(words, visit);
  std::uint32_t index = threadIdx.x;
  for (; index + (kInFlight - 1) * kThreads < aligned_words; index += kInFlight * kThreads) {
    Word loaded[kInFlight];
    for (std::uint32_t i = 0; i < kInFlight; ++i) loaded[i] = load_streaming(&words[index + i * kThreads]);
    for (std::uint32_t i = 0; i < kInFlight; ++i) visit(loaded[i], index + i * kThreads);
  }
  for (; index * sizeof(Word) < slot.size; index += kThreads) visit(load_word(slot, index), index);
}

// Every thread gets the sum. The caller must pass a barrier before it calls this again.
__device__ inline Word block_sum(Word sum) {
  __shared__ Word warp_sums[kBlockThreads / 32];
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  sum = {__reduce_add_sync(~0U, sum.x), __reduce_add_sync(~0U, sum.y), __reduce_add_sync(~0U, sum.z),
         __reduce_add_sync(~0U, sum.w)};
#else
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    sum = add_lanes(sum, {__shfl_xor_sync(~0U, sum.x, distance), __shfl_xor_sync(~0U, sum.y, distance),
                          __shfl_xor_sync(~0U, sum.z, distance), __shfl_xor_sync(~0U, sum.w, distance)});
#endif
  if (threadIdx.x % warpSize == 0) warp_sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  Word total{};
  for (unsigned warp = 0; warp < (kThreads + 31) / 32; ++warp) total = add_lanes(total, warp_sums[warp]);
  return total;
}

}  // namespace reprise::snapshot
