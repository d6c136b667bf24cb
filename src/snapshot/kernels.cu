// The kernels that watch GPU memory. A snapshot is reprise_seed, which queues what to look at, then reprise_scan,
// which hashes it and sends what changed to the host. Built for the host, they have one thread to a
// block. No block waits for one that has not started.

#include "snapshot/kernel_abi.hpp"

using namespace reprise;
using namespace reprise::snapshot;

namespace {

constexpr std::uint32_t kNoSlot = ~0U;
constexpr std::uint32_t kNoTicket = ~0U;

template <class T>
__device__ T peek(const T& value) {
  return *static_cast<const volatile T*>(&value);
}

template <class T>
__device__ void poke(T& place, T value) {
  *static_cast<volatile T*>(&place) = value;
}

__device__ bool same(Word a, Word b) { return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w; }
__device__ std::uint64_t join(std::uint32_t low, std::uint32_t high) { return std::uint64_t{high} << 32 | low; }

__device__ std::uint32_t chunk_count(const Region& region) {
  return static_cast<std::uint32_t>((region.size + kChunkSize - 1) / kChunkSize);
}

// How many of the sorted items come before the first one that fails the test.
template <class T, class Test>
__device__ std::uint32_t count_while(const T* items, std::uint32_t count, Test test) {
  std::uint32_t low = 0;
  while (low < count) {
    const std::uint32_t middle = (low + count) / 2;
    if (test(items[middle])) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

__device__ std::uint32_t regions_below(const Region* regions, std::uint32_t count, std::uint64_t address) {
  return count_while(regions, count, [=](const Region& region) { return region.address < address; });
}

__device__ Region* region_holding(const Tables& tables, std::uint64_t address) {
  const std::uint32_t at_or_below = regions_below(tables.regions, tables.region_count, address + 1);
  if (at_or_below == 0) return nullptr;
  Region& region = tables.regions[at_or_below - 1];
  return address - region.address < region.size ? &region : nullptr;
}

// ---- The job queue

__device__ void queue(const ScanParameters& scan, SlotSpan span, std::uint32_t allocation) {
  const unsigned long long earlier = atomicAdd(&scan.tables.counters->queued, 1ULL << 32 | span.count);
  Job& job = scan.tables.jobs[earlier >> 32];
  job.span = span;
  job.first_ticket = static_cast<std::uint32_t>(earlier);
  job.allocation = allocation;
  __threadfence();
  poke(job.snapshot, scan.snapshot);
}

__device__ bool reach_alone(const ScanParameters& scan, Region& region) {
  if (peek(region.reached_at) == scan.snapshot) return false;
  const std::uint32_t reached_at = atomicExch(&region.reached_at, scan.snapshot);
  if (reached_at == scan.snapshot) return false;
  const bool is_known = scan.trusts_previous && !region.shared && reached_at + 1 == scan.snapshot &&
                        region.points_at != reached_at && !peek(scan.tables.counters->rescans);
  queue(scan, {region.first_slot, is_known ? 0 : chunk_count(region)}, region.allocation);
  return true;
}

// A walk ends at a region that another thread has claimed, since that thread walks on or has come from there.
__device__ void reach(const ScanParameters& scan, Region& region) {
  if (!reach_alone(scan, region) || region.group == 0) return;
  Region* const first = scan.tables.regions;
  Region* const last = first + scan.tables.region_count - 1;
  for (Region* at = &region; at != last && at[1].group == region.group && reach_alone(scan, at[1]);) ++at;
  for (Region* at = &region; at != first && at[-1].group == region.group && reach_alone(scan, at[-1]);) --at;
}

__device__ bool finds_more_jobs(const ScanParameters& scan) { return scan.is_before && scan.follow_size != 0; }

// Gives the number of tickets, once that exceeds this one or no job can still appear that holds it.
__device__ std::uint32_t await_ticket(const ScanParameters& scan, std::uint32_t ticket) {
  const Counters& counters = *scan.tables.counters;
  auto tickets = static_cast<std::uint32_t>(peek(counters.queued));
  while (ticket >= tickets && finds_more_jobs(scan)) {
    // A block queues jobs before it counts its ticket as finished, so these are read in the other order.
    const std::uint32_t finished = peek(counters.finished_tickets);
    __threadfence();
    tickets = static_cast<std::uint32_t>(peek(counters.queued));
    if (finished == tickets) break;
    if (ticket >= tickets) __nanosleep(500);
  }
  return tickets;
}

__device__ void finish_ticket(const ScanParameters& scan) {
  if (!finds_more_jobs(scan)) return;
  __threadfence();
  atomicAdd(&scan.tables.counters->finished_tickets, 1U);
}

// What a block remembers of the queue, so that a chunk costs it one trip to memory and not five.
struct Place {
  std::uint32_t next_job;  // only moves forward, as the tickets do
  std::uint32_t first_ticket;
  SlotSpan span;
  std::uint32_t tickets;
};

// The next slot for this block to scan. `ahead` is a ticket drawn early, whose round trip the hashing hides.
__device__ std::uint32_t claim_slot(const ScanParameters& scan, Place& place, std::uint32_t& ahead, Slot& slot) {
  const Tables& tables = scan.tables;
  for (;; finish_ticket(scan)) {
    const std::uint32_t ticket = ahead != kNoTicket ? ahead : atomicAdd(&tables.counters->next_ticket, 1U);
    if (ticket >= place.tickets) place.tickets = await_ticket(scan, ticket);
    if (ticket >= place.tickets) return kNoSlot;
    while (ticket - place.first_ticket >= place.span.count) {
      const Job& job = tables.jobs[place.next_job++];
      while (peek(job.snapshot) != scan.snapshot) __nanosleep(50);
      __threadfence();
      place.first_ticket = peek(job.first_ticket);
      place.span = {peek(job.span.first), peek(job.span.count)};
    }
    const std::uint32_t index = place.span.first + ticket - place.first_ticket;
    slot = tables.slots[index];
    // Near the end, another block would do it sooner.
    ahead = place.tickets - ticket > 2 * gridDim.x ? atomicAdd(&tables.counters->next_ticket, 1U) : kNoTicket;
    if (slot.size != 0) return index;
  }
}

// ---- The ring

// Waits while the ring is full: nothing is ever dropped.
__device__ void await_room(const Tables& tables, unsigned long long position) {
  if (position < peek(tables.counters->ring_consumed) + tables.ring_capacity) return;
  for (;;) {
    const unsigned long long consumed = peek(tables.marks->consumed);
    if (position < consumed + tables.ring_capacity) return poke(tables.counters->ring_consumed, consumed);
    __nanosleep(20000);
  }
}

__device__ void publish(const Tables& tables, unsigned long long position, EntryKind kind, const Slot& slot) {
  RingEntry& entry = tables.entries[position % tables.ring_capacity];
  entry.hash = slot.hash;
  entry.address = slot.address;
  entry.allocation = slot.allocation;
  entry.size = slot.size;
  entry.kind = kind;
  __threadfence_system();
  poke(entry.stamp, position + 1);
}

// ---- One chunk

#ifdef __CUDA_ARCH__
constexpr std::uint32_t kThreads = kBlockThreads;  // as a constant, it turns addresses into offsets

// Hashing at the speed of memory takes the GPU to its power limit, so every instruction counts. From the portable form
// nvcc makes a quarter more of them.
__device__ uint2 multiply_wide(std::uint32_t value, std::uint32_t factor) {
  uint2 product;
  asm("{.reg .u64 wide; mul.wide.u32 wide, %2, %3; mov.b64 {%0, %1}, wide;}"
      : "=r"(product.x), "=r"(product.y)
      : "r"(value), "r"(factor));
  return product;
}

__device__ Word absorb_quickly(Word sum, Word word, std::uint32_t index) {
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

__device__ Word load_streaming(const Word* word) {
  const uint4 loaded = __ldcg(reinterpret_cast<const uint4*>(word));
  return {loaded.x, loaded.y, loaded.z, loaded.w};
}
#else
constexpr std::uint32_t kThreads = 1;
__device__ Word absorb_quickly(Word sum, Word word, std::uint32_t index) { return absorb(sum, word, index); }
__device__ Word load_streaming(const Word* word) { return *word; }
#endif

// Never reads past the chunk: one stray read would kill the program's context.
__device__ Word load_word(const Slot& slot, std::uint32_t index) {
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

// Visits this thread's share of the chunk's words, with several loads in flight.
template <class Visit>
__device__ void each_word(const Slot& slot, Visit visit) {
  constexpr std::uint32_t kInFlight = 8;
  const auto* words = reinterpret_cast<const Word*>(slot.address);
  const std::uint32_t aligned_words = slot.address % sizeof(Word) == 0 ? slot.size / sizeof(Word) : 0;
  std::uint32_t index = threadIdx.x;
  for (; index + (kInFlight - 1) * kThreads < aligned_words; index += kInFlight * kThreads) {
    Word loaded[kInFlight];
    for (std::uint32_t i = 0; i < kInFlight; ++i) loaded[i] = load_streaming(&words[index + i * kThreads]);
    for (std::uint32_t i = 0; i < kInFlight; ++i) visit(loaded[i], index + i * kThreads);
  }
  for (; index * sizeof(Word) < slot.size; index += kThreads) visit(load_word(slot, index), index);
}

// Every thread gets the sum. The caller must pass a barrier before it calls this again.
__device__ Word block_sum(Word sum) {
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

// In gigabytes of noise, some word looks like a pointer into a large allocation, which would then be scanned at every
// launch. A real one is well aligned, or has a small number or another pointer within its 128 bytes.
__device__ bool is_lost_in_noise(const Slot& slot, std::uint32_t index, std::uint64_t value) {
  constexpr std::uint32_t kNeighbourhood = 8;
  if (value % 256 == 0 || slot.size < kChunkSize) return false;
  std::uint32_t small = 0;
  for (std::uint32_t i = 0; i < kNeighbourhood; ++i) {
    const Word word = load_word(slot, index / kNeighbourhood * kNeighbourhood + i);
    small += (word.y >> 16 == 0) + (word.w >> 16 == 0);
  }
  return small < 2;
}

__device__ void follow(const ScanParameters& scan, const Slot& slot, std::uint32_t index, std::uint64_t value) {
  Region* region = value - scan.follow_start < scan.follow_size ? region_holding(scan.tables, value) : nullptr;
  if (region == nullptr || region->allocation == slot.allocation) return;
  if (region->shared ? is_lost_in_noise(slot, index, value) : scan.shared_only) return;
  region->pointed_at = scan.snapshot;
  if (!scan.shared_only) region_holding(scan.tables, slot.address)->points_at = scan.snapshot;
  if (scan.is_before) reach(scan, *region);
}

__device__ Word hash_and_follow(const ScanParameters& scan, const Slot& slot) {
  // The loop looks only at upper halves, which costs one instruction for each.
  const auto lowest = static_cast<std::uint32_t>(scan.follow_start >> 32);
  std::uint32_t nearest = ~0U;
  Word sum{};
  each_word(slot, [&](Word word, std::uint32_t index) {
    sum = absorb_quickly(sum, word, index);
    nearest = min(nearest, word.y - lowest);
    nearest = min(nearest, word.w - lowest);
  });
  const bool saw_pointer = scan.follow_size != 0 && nearest <= ((scan.follow_start + scan.follow_size) >> 32) - lowest;
  for (std::uint32_t index = threadIdx.x; saw_pointer && index * sizeof(Word) < slot.size; index += blockDim.x) {
    const Word word = load_word(slot, index);
    follow(scan, slot, index, join(word.x, word.y));
    follow(scan, slot, index, join(word.z, word.w));
  }
  return block_sum(sum);
}

// The host may be writing the chunk, so the hash that counts is that of the bytes that were copied.
__device__ Word copy_and_hash(const Slot& slot, Word* buffer) {
  Word sum{};
  each_word(slot, [&](Word word, std::uint32_t index) {
    buffer[index] = word;
    sum = absorb_quickly(sum, word, index);
  });
  __threadfence_system();
  return block_sum(sum);
}

__device__ void scan_slot(const ScanParameters& scan, std::uint32_t index, const Slot& slot) {
  __shared__ unsigned long long position;
  const Tables& tables = scan.tables;
  Word hash = hash_and_follow(scan, slot);
  if (same(hash, slot.hash)) return;
  if (threadIdx.x == 0) await_room(tables, position = atomicAdd(&tables.counters->ring_reserved, 1ULL));
  __syncthreads();
  if (tables.buffers != nullptr && !same(hash, Word{}))
    hash = copy_and_hash(slot, tables.buffers + position % tables.ring_capacity * (kChunkSize / sizeof(Word)));
  if (threadIdx.x != 0) return;
  tables.slots[index].hash = hash;
  publish(tables, position, EntryKind::changed, {hash, slot.address, slot.allocation, slot.size});
}

// By a whole block, since each entry waits for a round trip to the host.
__device__ void end_snapshot(const ScanParameters& scan) {
  __shared__ unsigned long long first;
  const Tables& tables = scan.tables;
  Counters& counters = *tables.counters;
  const std::uint32_t jobs = scan.is_before ? static_cast<std::uint32_t>(peek(counters.queued) >> 32) : 0;
  if (threadIdx.x == 0) first = atomicAdd(&counters.ring_reserved, jobs + 1ULL);
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i <= jobs; i += blockDim.x) {
    Slot subject{};
    if (i < jobs) subject.allocation = peek(tables.jobs[i].allocation);
    if (i == jobs) subject.size = peek(counters.unordered_begun) != peek(counters.ended_at_before);
    await_room(tables, first + i);
    publish(tables, first + i, i < jobs ? EntryKind::reached : EntryKind::end, subject);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  poke(tables.marks->finished, scan.snapshot);
  poke(tables.marks->passed, scan.snapshot);
}

}  // namespace

// Inserts or removes regions, and their slots, in stream order.
extern "C" __global__ void reprise_edit(const __grid_constant__ EditParameters edit) {
  __shared__ std::uint32_t abandoned;
  const Tables& tables = edit.tables;
  if (threadIdx.x == 0) abandoned = peek(tables.marks->abandoned);
  __syncthreads();
  if (abandoned) return;

  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t threads = gridDim.x * blockDim.x;
  for (std::uint32_t i = thread; i < tables.region_count; i += threads) {
    const Region& region = tables.regions[i];
    const std::uint32_t below = regions_below(edit.regions, edit.count, region.address);
    if (edit.insert) {
      edit.edited[i + below] = region;
    } else if (below == edit.count || edit.regions[below].address != region.address) {
      edit.edited[i - below] = region;
    }
  }
  for (std::uint32_t i = thread; edit.insert && i < edit.count; i += threads)
    edit.edited[i + regions_below(tables.regions, tables.region_count, edit.regions[i].address)] = edit.regions[i];

  for (std::uint32_t i = 0; i < edit.count; ++i) {
    const Region& region = edit.regions[i];
    for (std::uint32_t chunk = thread; chunk < chunk_count(region); chunk += threads) {
      const std::uint64_t offset = std::uint64_t{chunk} * kChunkSize;
      const std::uint64_t size = region.size - offset < kChunkSize ? region.size - offset : kChunkSize;
      tables.slots[region.first_slot + chunk] = {Word{}, region.address + offset, region.allocation,
                                                 edit.insert ? static_cast<std::uint32_t>(size) : 0};
    }
  }
}

// One block.
extern "C" __global__ void reprise_seed(const __grid_constant__ SeedParameters seed) {
  const ScanParameters& scan = seed.scan;
  const Tables& tables = scan.tables;
  Counters& counters = *tables.counters;
  if (threadIdx.x == 0 && !seed.continues && !peek(tables.marks->abandoned)) {
    poke(tables.marks->started, scan.snapshot);
    counters.queued = counters.next_ticket = counters.finished_tickets = counters.exited_blocks = 0;
    counters.live_snapshot = scan.snapshot;
    const std::uint32_t ended = peek(counters.unordered_ended);
    __threadfence();
    counters.rescans = scan.is_before && peek(counters.unordered_begun) != counters.ended_at_after;
    (scan.is_before ? counters.ended_at_before : counters.ended_at_after) = ended;
    if (counters.rescans && seed.slot_count != 0) queue(scan, {0, seed.slot_count}, kNoAllocation);
  }
  __syncthreads();
  if (peek(counters.live_snapshot) != scan.snapshot) return;

  for (std::uint32_t i = threadIdx.x; i < seed.span_count && !peek(counters.rescans); i += blockDim.x)
    queue(scan, seed.spans[i], kNoAllocation);
  for (std::uint32_t i = threadIdx.x; i < seed.root_count; i += blockDim.x)
    if (Region* region = region_holding(tables, seed.roots[i])) reach(scan, *region);
  const bool has_more = scan.is_before ? seed.pointed_since != 0 : scan.follow_size != 0;
  for (std::uint32_t i = threadIdx.x; has_more && i < tables.region_count; i += blockDim.x) {
    // A launch's "after" covers exactly what its "before" did.
    Region& region = tables.regions[i];
    if (scan.is_before && region.pointed_at >= seed.pointed_since) reach(scan, region);
    if (!scan.is_before && region.reached_at == scan.snapshot - 1) reach_alone(scan, region);
  }
  __threadfence();
  __syncthreads();
  // With nothing to scan, as before most launches, the snapshot ends here.
  if (!seed.is_last || static_cast<std::uint32_t>(peek(counters.queued)) != 0) return;
  end_snapshot(scan);
  if (threadIdx.x == 0) counters.live_snapshot = 0;
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    reprise_scan(const __grid_constant__ ScanParameters scan) {
  // Two of each, so that the first thread can claim the next while the others are still at the last.
  __shared__ Slot slots[2];
  __shared__ std::uint32_t indices[2];
  __shared__ Place place;
  __shared__ bool is_last;
  Counters& counters = *scan.tables.counters;
  if (peek(counters.live_snapshot) != scan.snapshot) return;
  if (threadIdx.x == 0) place = {};
  std::uint32_t ahead = kNoTicket;
  for (std::uint32_t turn = 0;; turn ^= 1) {
    if (threadIdx.x == 0) indices[turn] = claim_slot(scan, place, ahead, slots[turn]);
    __syncthreads();
    if (indices[turn] == kNoSlot) break;
    scan_slot(scan, indices[turn], slots[turn]);
    if (threadIdx.x == 0) finish_ticket(scan);
  }
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicAdd(&counters.exited_blocks, 1U) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last) end_snapshot(scan);
}

extern "C" __global__ void reprise_count(const __grid_constant__ CountParameters count) {
  if (threadIdx.x == 0) atomicAdd(count.counter, 1U);
}

// Replaces every aligned 8-byte word that equals the `from` of a pair.
extern "C" __global__ void reprise_translate(const __grid_constant__ TranslateParameters translate) {
  const std::uint64_t lowest = translate.pairs[0].from;
  const std::uint64_t highest = translate.pairs[translate.pair_count - 1].from;
  for (std::uint32_t index = blockIdx.x; index < translate.slot_count; index += gridDim.x) {
    const Slot slot = translate.slots[index];
    if (slot.address % sizeof(std::uint64_t) != 0) continue;
    auto* words = reinterpret_cast<std::uint64_t*>(slot.address);
    for (std::uint32_t i = threadIdx.x; i < slot.size / sizeof(std::uint64_t); i += blockDim.x) {
      const std::uint64_t value = words[i];
      if (value < lowest || value > highest) continue;
      const WordPair& pair = translate.pairs[count_while(translate.pairs, translate.pair_count,
                                                         [=](const WordPair& other) { return other.from < value; })];
      if (pair.from == value) words[i] = pair.to;
    }
  }
}

// Takes multiprocessors and memory bandwidth for a time that differs from block to block, to shake the scheduling of
// a launch that runs beside it.
extern "C" __global__ void reprise_compete(const __grid_constant__ CompeteParameters compete) {
  const long long cycles = philox({blockIdx.x, 1, 0, 0}, compete.seed).x % compete.most_cycles;
  std::uint32_t place = blockIdx.x * blockDim.x + threadIdx.x;
  for (const long long start = clock64(); clock64() - start < cycles;) {
    place = place * 1664525 + 1013904223;
    atomicAdd(&compete.scratch[place % compete.scratch_words], 1U);
  }
}
