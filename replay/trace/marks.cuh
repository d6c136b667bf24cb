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

REPRISE_INLINE Word mask_of(const Word* line, unsigned set) {
  if (set == kReads || set == kWrites) return marks_of_half(line, 0, set) | marks_of_half(line, 1, set);
  const Word atomics = marks_of_half(line, 0, kAtomics);
  if (set == kAtomics) return atomics;
  const Word first = marks_of_half(line, 0, kWrites);
  const Word second = marks_of_half(line, 1, kWrites);
  return ((first & (second | marks_of_half(line, 1, kReads))) | (second & marks_of_half(line, 0, kReads))) & ~atomics;
}

// Most bytes are touched many times, and a read is far cheaper than an atomic.
REPRISE_INLINE void set_bits(Word* word, Word mask) {
  if ((*word & mask) != mask) atomicOr(word, mask);
}

// The bytes lie in one line.
REPRISE_INLINE void mark(State& state, Word address, unsigned size, unsigned flags) {
  Word* line = size == 0 ? nullptr : line_at(state, address);
  if (line == nullptr) return;
  const Word mask = ~Word{0} >> (64 - size) << (address & 63);
  Word* of_half = (flags & kSecondHalf) != 0 ? line + Word{kSecondHalfPlanes} * kLinesInPage : line;
  if ((flags & kRead) != 0) set_bits(of_half + Word{kReads} * kLinesInPage, mask);
  if ((flags & kWrite) != 0) set_bits(of_half + Word{kWrites} * kLinesInPage, mask);
  if ((flags & (kRead | kWrite)) == (kRead | kWrite)) set_bits(line + Word{kAtomics} * kLinesInPage, mask);
}

REPRISE_INLINE void mark_range(State& state, Word start, Word size, unsigned flags) {
  for (const Word end = start + size; start < end; start = (start | 63) + 1)
    mark(state, start, static_cast<unsigned>((end - 1 < (start | 63) ? end : (start | 63) + 1) - start), flags);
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
