#pragma once

// Device code that the patches and the kernels share. The stand-in driver compiles it too, as host code.

#include "trace_abi.hpp"

#define REPRISE_INLINE static __device__ __forceinline__

namespace reprise::trace {

// A multiprocessor's own clock jumps when a block is moved to another.
REPRISE_INLINE Word now_ns() {
#ifdef __CUDA_ARCH__
  Word time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#else
  return clock64();
#endif
}

REPRISE_INLINE Word* planes_of(const State& state, unsigned slot) {
  return state.planes + Word{slot} * kPlanes * kLinesInPage;
}

// In the first plane. Null if no slot is left.
REPRISE_INLINE Word* line_at(State& state, Word address) {
  const Word key = (address >> kPageShift) + 1;
  const unsigned stride = static_cast<unsigned>(key * 0x9e3779b97f4a7c15ULL >> 40) | 1;
  unsigned slot = key;
  for (unsigned tries = 0; tries <= state.slot_mask && (tries == 0 || state.has_overflowed == 0);
       ++tries, slot += stride) {
    slot &= state.slot_mask;
    Word held = state.pages[slot];
    if (held == 0) held = atomicCAS(&state.pages[slot], Word{0}, key);
    if (held == 0) state.used[atomicAdd(&state.used_count, 1U)] = slot;
    if (held == 0 || held == key) return planes_of(state, slot) + (address >> kLineShift) % kLinesInPage;
  }
  state.has_overflowed = 1;
  return nullptr;
}

REPRISE_INLINE Word marks_of_half(const Word* line, unsigned half, unsigned use) {
  return line[Word{half * kSecondHalfPlanes + use} * kLinesInPage];
}

// Those in which the indices of the blocks that used the line differ.
REPRISE_INLINE unsigned differing_bits(const Word* line) {
  const Word blocks = line[Word{kBlocksPlane} * kLinesInPage];
  return static_cast<unsigned>(blocks & blocks >> 32);
}

REPRISE_INLINE Word marks_of_both(const Word* line, unsigned use) {
  return marks_of_half(line, 0, use) | marks_of_half(line, 1, use);
}

// Whichever blocks they are from.
REPRISE_INLINE Word beside_atomics(const Word* line) {
  return marks_of_half(line, 0, kAtomics) & (marks_of_both(line, kReads) | marks_of_both(line, kWrites));
}

REPRISE_INLINE Word mask_of(const Word* line, unsigned set, unsigned split_bit = 0) {
  const Word atomics = marks_of_half(line, 0, kAtomics);
  if (set != kBetweenBlocks) return set == kAtomics ? atomics : atomics | marks_of_both(line, set);
  if ((differing_bits(line) >> split_bit & 1) == 0) return 0;
  const Word first = marks_of_half(line, 0, kWrites);
  const Word second = marks_of_half(line, 1, kWrites);
  return (first & (second | marks_of_half(line, 1, kReads))) | (second & marks_of_half(line, 0, kReads)) |
         beside_atomics(line);
}

// A race needs a byte that is stored twice or used in two ways, in a line that has several blocks.
REPRISE_INLINE unsigned doubted_bits_of(const Word* line) {
  const Word mixed = (marks_of_both(line, kWrites) & marks_of_both(line, kReads)) | beside_atomics(line);
  const bool is_stored_twice = (line[Word{kBlocksPlane} * kLinesInPage] & kStoredTwice) != 0;
  return is_stored_twice || mixed != 0 ? differing_bits(line) : 0;
}

// Most bytes are touched many times, and a read is far cheaper than an atomic.
REPRISE_INLINE void set_bits(Word* word, Word mask) {
  if ((*word & mask) != mask) atomicOr(word, mask);
}

// Among the lanes that are here with the same word.
REPRISE_INLINE bool is_first_with([[maybe_unused]] const Word* word) {
#ifdef __CUDA_ARCH__
  unsigned below = 0;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  return (__match_any_sync(__activemask(), reinterpret_cast<Word>(word)) & below) == 0;
#else
  return true;
#endif
}

// The bytes lie in one line. `blocks` is as in that plane, and the same for a whole warp.
REPRISE_INLINE void mark(State& state, Word address, unsigned size, unsigned flags, Word blocks) {
  Word* line = size == 0 ? nullptr : line_at(state, address);
  if (line == nullptr) return;
  const Word mask = ~Word{0} >> (64 - size) << (address & 63);
  Word* of_blocks = line + Word{kBlocksPlane} * kLinesInPage;
  if ((*of_blocks & blocks) != blocks && is_first_with(of_blocks)) atomicOr(of_blocks, blocks);
  Word* of_half = (flags & kSecondHalf) != 0 ? line + Word{kSecondHalfPlanes} * kLinesInPage : line;
  if ((flags & (kRead | kWrite)) == (kRead | kWrite)) {
    set_bits(line + Word{kAtomics} * kLinesInPage, mask);
  } else if ((flags & kRead) != 0) {
    set_bits(of_half + Word{kReads} * kLinesInPage, mask);
  } else if ((flags & kWrite) != 0 && (atomicOr(of_half + Word{kWrites} * kLinesInPage, mask) & mask) != 0) {
    set_bits(of_blocks, kStoredTwice);
  }
}

REPRISE_INLINE void mark_range(State& state, Word start, Word size, unsigned flags, Word blocks) {
  for (const Word end = start + size; start < end; start = (start | 63) + 1)
    mark(state, start, static_cast<unsigned>((end - 1 < (start | 63) ? end : (start | 63) + 1) - start), flags, blocks);
}

REPRISE_INLINE void publish(Event& to, Event event) {
  const Word pc = event.pc;
  event.pc = 0;
  to = event;
  __threadfence_system();
  *static_cast<volatile Word*>(&to.pc) = pc;
  __threadfence_system();
}

REPRISE_INLINE void watch(State& state, Event event, Word size) {
  if (state.watched - event.address >= size || (event.flags & state.watched_flags) == 0) return;
  event.address = state.watched;
  if (state.hit_count >= kMostHits) return;
  if (const unsigned hit = atomicAdd(&state.hit_count, 1U); hit < kMostHits) publish(state.report->hits[hit], event);
}

REPRISE_INLINE bool is_of_marked_block(const State& state, const Event& event) {
  return state.marks_block != 0 && event.block[0] == state.block[0] && event.block[1] == state.block[1] &&
         event.block[2] == state.block[2];
}

}  // namespace reprise::trace
