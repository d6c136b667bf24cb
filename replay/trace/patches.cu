// What the Sanitizer API calls before each access. There are three sets: `trace` only marks bytes, and is the quickest;
// `watch` finds a thread; `shared` looks for races in shared memory. The stand-in driver compiles this file too.

#include "marks.cuh"

// Each returns 0 to go on, or 1 to end the warp.
#define REPRISE_PATCH extern "C" __device__ __noinline__ int

namespace reprise::trace {

#ifdef __CUDA_ARCH__
// Every active lane gets the same call for a bulk copy.
REPRISE_INLINE bool is_first_lane() {
  unsigned below = 0;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  return (__activemask() & below) == 0;
}
#else
REPRISE_INLINE bool is_first_lane() { return true; }
#endif

REPRISE_INLINE Event event_of(Word pc, Word address, unsigned flags) {
  return {pc, address, 0, {blockIdx.x, blockIdx.y, blockIdx.z}, {threadIdx.x, threadIdx.y, threadIdx.z}, flags, 0};
}

REPRISE_INLINE unsigned thread_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
REPRISE_INLINE Word block_in_grid() {
  return blockIdx.x + Word{gridDim.x} * (blockIdx.y + Word{gridDim.y} * blockIdx.z);
}

REPRISE_INLINE unsigned half_of_block(const State& state) { return block_in_grid() >> state.split_bit & 1; }

REPRISE_INLINE bool is_mapped(const State& state, Word address) {
  unsigned low = 0;
  for (unsigned high = state.mapped_count; low < high;) {
    const unsigned middle = (low + high) / 2;
    if (state.mapped[middle].end <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return state.mapped_count == 0 || (low < state.mapped_count && state.mapped[low].start <= address);
}

// The driver has memory of its own, so only a read shows whether the address is invalid. Other threads wait for that,
// since their own access might end the launch before the event is out.
REPRISE_INLINE void report_unmapped(State& state, const Event& event, bool is_misaligned) {
  constexpr Word kPending = Word{1} << 63;
  const Word key = is_misaligned ? 1 : (event.address >> kPageShift) + 2;
  for (unsigned tries = 0; tries < kMostUnmapped; ++tries) {
    const unsigned index = (key + tries) % kMostUnmapped;
    Word* entry = &state.unmapped_keys[index];
    Word held = *entry == key ? key : atomicCAS(entry, Word{0}, key | kPending);
    if (held == 0) {
      Event& published = state.report->unmapped[index];
      publish(published, event);
      if (!is_misaligned) published.is_valid = 0x100 | *reinterpret_cast<const volatile unsigned char*>(event.address);
      __threadfence_system();
      atomicExch(entry, held = key);
    }
    while (held == (key | kPending)) __nanosleep(1000), held = atomicOr(entry, Word{0});
    if (held == key) return;
  }
}

// In each turn, the first thread to make an access has its next ones reported.
REPRISE_INLINE void sample(State& state, Event event, unsigned size) {
  constexpr unsigned kTurnShift = 48;
  const Word turn = (now_ns() - *static_cast<volatile Word*>(&state.started_ns)) / state.sample_every_ns;
  if (turn == 0 || turn >> (63 - kTurnShift) != 0) return;
  const Word own = turn << kTurnShift | ((block_in_grid() << 10 | thread_in_block()) & ((Word{1} << kTurnShift) - 1));
  Word sampled = *static_cast<volatile Word*>(&state.sampled);
  if (sampled >> kTurnShift < turn && atomicCAS(&state.sampled, sampled, own) == sampled)
    atomicExch(&state.sample_count, 0U), sampled = own;
  const unsigned index = sampled == own ? atomicAdd(&state.sample_count, 1U) : kSampleLength;
  if (index >= kSampleLength) return;
  for (unsigned byte = 0; byte < size && byte < sizeof(Word); ++byte)
    event.value |= Word{reinterpret_cast<const volatile unsigned char*>(event.address)[byte]} << 8 * byte;
  event.is_valid = size;
  publish(state.report->samples[turn % 2][index], event);
}

template <bool kWatches>
REPRISE_INLINE int access(void* data, Word pc, Word address, unsigned size, unsigned flags, bool is_bulk = false) {
  if (data == nullptr || (flags & kPrefetch) != 0 || size == 0) return 0;
  State& state = *static_cast<State*>(data);
  if constexpr (kWatches) {
    const Event event = event_of(pc, address, flags);
    const bool is_misaligned = !is_bulk && (size & (size - 1)) == 0 && (address & (size - 1)) != 0;
    if (state.mapped_count != 0 && (is_misaligned || !is_mapped(state, address)))
      report_unmapped(state, event, is_misaligned);
    watch(state, event, size);
    if (state.sample_every_ns != 0 && !is_bulk) sample(state, event, size);
    if (!is_of_marked_block(state, event)) return 0;
  }
  flags |= half_of_block(state) * kSecondHalf;
  const auto block = static_cast<unsigned>(block_in_grid());
  const Word blocks = (Word{~block} << 32 | block) & kAnyBlock;
  is_bulk ? mark_range(state, address, size, flags, blocks) : mark(state, address, size, flags, blocks);
  return 0;
}

template <bool kWatches>
REPRISE_INLINE int async_copy(void* data, Word pc, Word source, unsigned size, unsigned zeros) {
  if (data == nullptr || source == 0) return 0;
  const bool has_zeros = static_cast<State*>(data)->knows_zero_fill != 0 && zeros <= size;
  return access<kWatches>(data, pc, source, has_zeros ? size - zeros : size, kRead);
}

template <bool kWatches>
REPRISE_INLINE int bulk_copy(void* data, Word pc, Word address, unsigned blocks, unsigned flags) {
  return is_first_lane() ? access<kWatches>(data, pc, address, (blocks & 0xffff) * 16, flags, true) : 0;
}

// A matrix product loads each box many times. Those that are new are listed, and a kernel marks them afterwards.
template <bool kWatches>
REPRISE_INLINE int load_box(void* data, Word pc, Word map, int x, int y, int z, int w, int v, unsigned offsets,
                            unsigned mode) {
  if (data == nullptr || !is_first_lane()) return 0;
  State& state = *static_cast<State*>(data);
  if (state.boxes == nullptr) return 0;
  const auto* words = reinterpret_cast<const Word*>(map);
  const Event event = event_of(pc, 0, kRead | half_of_block(state) * kSecondHalf);
  Word hash = state.salt + (kWatches && is_of_marked_block(state, event));
  const auto mix = [&](Word word) { hash = (hash ^ hash >> 31 ^ word) * 0xd6e8feb86659fd93ULL; };
  const auto pair = [](unsigned high, unsigned low) { return Word{high} << 32 | low; };
  mix(0);
  for (unsigned i = 0; i < kMapWords / 2; ++i) mix(words[i]);
  mix(pair(x, y)), mix(pair(z, w)), mix(pair(v, offsets & 0xffff)), mix(pair(mode, event.flags));
  Word* known = &state.box_hashes[(hash >> 32) % kMostBoxes];
  if (*known == hash || atomicExch(known, hash) == hash) return 0;

  const unsigned index = atomicAdd(&state.box_count, 1U);
  if (index >= kMostBoxes) return state.has_overflowed = 1, 0;
  Box& box = state.boxes[index];
  for (unsigned i = 0; i < kMapWords; ++i) box.map[i] = reinterpret_cast<const unsigned*>(map)[i];
  box.at[0] = x, box.at[1] = y, box.at[2] = z, box.at[3] = w, box.at[4] = v;
  box.offsets = offsets & 0xffff, box.mode = mode, box.event = event;
  box.event.address = map;
  return 0;
}

#define REPRISE_PATCH_SET(name, watches)                                                                               \
  REPRISE_PATCH name##_global(void* data, Word pc, Word address, unsigned size, unsigned flags,                        \
                              const void* /*value*/) {                                                                 \
    return access<watches>(data, pc, address, size, flags);                                                            \
  }                                                                                                                    \
  REPRISE_PATCH name##_async(void* data, Word pc, Word source, unsigned /*to*/, unsigned size, unsigned zeros) {       \
    return async_copy<watches>(data, pc, source, size, zeros);                                                         \
  }                                                                                                                    \
  REPRISE_PATCH name##_bulk_load(void* data, Word pc, Word source, unsigned /*to*/, unsigned /*barrier*/,              \
                                 unsigned blocks, unsigned /*multicast*/) {                                            \
    return bulk_copy<watches>(data, pc, source, blocks, kRead);                                                        \
  }                                                                                                                    \
  REPRISE_PATCH name##_bulk_store(void* data, Word pc, Word to, unsigned /*from*/, unsigned blocks,                    \
                                  unsigned /*masked*/) {                                                               \
    return bulk_copy<watches>(data, pc, to, blocks, kWrite);                                                           \
  }                                                                                                                    \
  REPRISE_PATCH name##_bulk_reduce(void* data, Word pc, Word to, unsigned /*from*/, unsigned blocks) {                 \
    return bulk_copy<watches>(data, pc, to, blocks, kRead | kWrite);                                                   \
  }                                                                                                                    \
  REPRISE_PATCH name##_box(void* data, Word pc, Word map, unsigned /*to*/, unsigned /*barrier*/, int x, int y, int z,  \
                           int w, int v, unsigned /*rank*/, unsigned /*multicast*/, unsigned offsets, unsigned mode) { \
    return load_box<watches>(data, pc, map, x, y, z, w, v, offsets, mode);                                             \
  }

REPRISE_PATCH_SET(trace, false)
REPRISE_PATCH_SET(watch, true)

REPRISE_PATCH enter_block(void* data, Word /*pc*/) {
  auto* state = static_cast<State*>(data);
  if (state == nullptr) return 0;
  if ((state->skipped_halves >> half_of_block(*state) & 1) != 0) return 1;
  if (state->has_run != 0) return 0;
  atomicCAS(&state->started_ns, Word{0}, now_ns());
  __threadfence();
  state->has_run = 1;
  return 0;
}

REPRISE_PATCH shared_barrier(void* data, Word /*pc*/, unsigned index, unsigned threads, unsigned /*flags*/) {
  auto* state = static_cast<State*>(data);
  if (state == nullptr || block_in_grid() >= kRacingBlocks) return 0;
  if (index != 0 || (threads != 0 && threads < blockDim.x * blockDim.y * blockDim.z)) state->has_other_barriers = 1;
  ++state->shadows[block_in_grid()].barriers[thread_in_block()];
  return 0;
}

REPRISE_PATCH shared_other_barrier(void* data, Word /*pc*/) {
  if (data != nullptr) static_cast<State*>(data)->has_other_barriers = 1;
  return 0;
}

// Two warps that have passed as many barriers race if one of them stores, and the other reads or adds.
REPRISE_PATCH shared_access(void* data, Word pc, Word address, unsigned size, unsigned flags, const void* /*value*/) {
  auto* state = static_cast<State*>(data);
  if (state == nullptr || block_in_grid() >= kRacingBlocks || state->has_shared_race != 0) return 0;
  SharedShadow& shadow = state->shadows[block_in_grid()];
  const unsigned thread = thread_in_block();
  const unsigned kind = (flags & kWrite) == 0 ? kReads : (flags & kRead) == 0 ? kWrites : kAtomics;
  const Word bytes = size >= 4 ? 0xf : ((1U << size) - 1) << (address & 3);
  // From the top: 32 bits of the pc, 18 of the barriers, 10 of the thread, and 4 for the bytes.
  const Word own = pc << 32 | Word{shadow.barriers[thread] & 0x3ffff} << 14 | thread << 4 | bytes;
  for (unsigned at = 0; at < size; at += 4) {
    Word* last = shadow.last[(address + at) / 4 % kSharedWords];
    atomicExch(&last[kind], own);
    __threadfence();
    for (unsigned other = 0; other < kUses; ++other) {
      const Word theirs = other == kind ? 0 : atomicOr(&last[other], Word{0});
      const unsigned their_thread = theirs >> 4 & 0x3ff;
      if ((theirs & bytes) == 0 || ((theirs ^ own) >> 14 & 0x3ffff) != 0 || their_thread / 32 == thread / 32) continue;
      if ((kind != kWrites && other != kWrites) || atomicExch(&state->has_shared_race, 1U) != 0) continue;
      Event earlier = event_of(pc >> 32 << 32 | theirs >> 32, address + at,
                               other == kReads    ? kRead
                               : other == kWrites ? kWrite
                                                  : kRead | kWrite);
      earlier.thread[0] = their_thread % blockDim.x;
      earlier.thread[1] = their_thread / blockDim.x % blockDim.y;
      earlier.thread[2] = their_thread / blockDim.x / blockDim.y;
      publish(state->report->shared_race[kind == kWrites ? 1 : 0], earlier);
      publish(state->report->shared_race[kind == kWrites ? 0 : 1], event_of(pc, address + at, flags));
    }
  }
  return 0;
}

}  // namespace reprise::trace
