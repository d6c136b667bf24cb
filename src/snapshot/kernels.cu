// The kernels that watch GPU memory. A snapshot is reprise_seed, which queues what to look at, then reprise_scan,
// which hashes it and sends what changed to the host. They work with any block size that is a whole number of warps,
// and no block waits for one that has not started.

#include "snapshot/kernel_abi.hpp"

using namespace reprise;
using namespace reprise::snapshot;

namespace {

constexpr std::uint32_t kNoSlot = ~0U;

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
  if (peek(region.reached_at) == scan.snapshot || atomicExch(&region.reached_at, scan.snapshot) == scan.snapshot)
    return false;
  queue(scan, {region.first_slot, chunk_count(region)}, region.allocation);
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

// False once no job can still appear that holds this ticket.
__device__ bool await_ticket(const ScanParameters& scan, std::uint32_t ticket) {
  const Counters& counters = *scan.tables.counters;
  if (ticket < static_cast<std::uint32_t>(peek(counters.queued))) return true;
  while (scan.is_before && scan.follow_size != 0) {
    // A block queues jobs before it counts its ticket as finished, so these are read in the other order.
    const std::uint32_t finished = peek(counters.finished_tickets);
    __threadfence();
    const auto tickets = static_cast<std::uint32_t>(peek(counters.queued));
    if (ticket < tickets) return true;
    if (finished == tickets) break;
    __nanosleep(500);
  }
  return false;
}

// The next slot for this block to scan. `job_index` only moves forward, as the tickets do.
__device__ std::uint32_t claim_slot(const ScanParameters& scan, std::uint32_t& job_index) {
  const Tables& tables = scan.tables;
  for (;;) {
    const std::uint32_t ticket = atomicAdd(&tables.counters->next_ticket, 1U);
    if (!await_ticket(scan, ticket)) return kNoSlot;
    for (;; ++job_index) {
      const Job& job = tables.jobs[job_index];
      while (peek(job.snapshot) != scan.snapshot) __nanosleep(50);
      __threadfence();
      if (ticket - peek(job.first_ticket) < peek(job.span.count)) break;
    }
    const Job& job = tables.jobs[job_index];
    const std::uint32_t index = peek(job.span.first) + ticket - peek(job.first_ticket);
    const Slot& slot = tables.slots[index];
    if (slot.size != 0 && (!slot.shared || peek(job.allocation) != kNoAllocation)) return index;
    atomicAdd(&tables.counters->finished_tickets, 1U);
  }
}

// ---- The ring

// Waits while the ring is full: nothing is ever dropped.
__device__ unsigned long long reserve_entry(const Tables& tables) {
  const unsigned long long position = atomicAdd(&tables.counters->ring_reserved, 1ULL);
  if (position < peek(tables.counters->ring_consumed) + tables.ring_capacity) return position;
  for (;;) {
    const unsigned long long consumed = peek(tables.marks->consumed);
    if (position < consumed + tables.ring_capacity) {
      poke(tables.counters->ring_consumed, consumed);
      return position;
    }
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
  constexpr std::uint32_t kInFlight = 4;
  const auto* words = reinterpret_cast<const Word*>(slot.address);
  const std::uint32_t aligned_words = slot.address % sizeof(Word) == 0 ? slot.size / sizeof(Word) : 0;
  std::uint32_t index = threadIdx.x;
  for (; index + (kInFlight - 1) * blockDim.x < aligned_words; index += kInFlight * blockDim.x) {
    Word loaded[kInFlight];
    for (std::uint32_t i = 0; i < kInFlight; ++i) loaded[i] = words[index + i * blockDim.x];
    for (std::uint32_t i = 0; i < kInFlight; ++i) visit(loaded[i], index + i * blockDim.x);
  }
  for (; index * sizeof(Word) < slot.size; index += blockDim.x) visit(load_word(slot, index), index);
}

// Every thread gets the sum. The caller must pass a barrier before it calls this again.
__device__ Word block_sum(Word sum) {
  __shared__ Word warp_sums[kBlockThreads / 32];
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    sum = add_lanes(sum, {__shfl_xor_sync(~0U, sum.x, distance), __shfl_xor_sync(~0U, sum.y, distance),
                          __shfl_xor_sync(~0U, sum.z, distance), __shfl_xor_sync(~0U, sum.w, distance)});
  if (threadIdx.x % warpSize == 0) warp_sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  Word total{};
  for (unsigned warp = 0; warp < blockDim.x / warpSize; ++warp) total = add_lanes(total, warp_sums[warp]);
  return total;
}

__device__ bool may_point(const ScanParameters& scan, std::uint64_t value) {
  return value - scan.follow_start < scan.follow_size;
}

__device__ void follow(const ScanParameters& scan, std::uint64_t value) {
  Region* region = may_point(scan, value) ? region_holding(scan.tables, value) : nullptr;
  if (region == nullptr || (scan.shared_only && !region->shared)) return;
  region->pointed_at = scan.snapshot;
  if (scan.is_before) reach(scan, *region);
}

__device__ Word hash_and_follow(const ScanParameters& scan, const Slot& slot) {
  Word sum{};
  bool saw_pointer = false;
  each_word(slot, [&](Word word, std::uint32_t index) {
    sum = absorb(sum, word, index);
    saw_pointer |= may_point(scan, join(word.x, word.y));
    saw_pointer |= may_point(scan, join(word.z, word.w));
  });
  // Pointers are rare, so the search stays out of the loop above.
  for (std::uint32_t index = threadIdx.x; saw_pointer && index * sizeof(Word) < slot.size; index += blockDim.x) {
    const Word word = load_word(slot, index);
    follow(scan, join(word.x, word.y));
    follow(scan, join(word.z, word.w));
  }
  return block_sum(sum);
}

// The host may be writing the chunk, so the hash that counts is that of the bytes that were copied.
__device__ Word copy_and_hash(const Slot& slot, Word* buffer) {
  Word sum{};
  each_word(slot, [&](Word word, std::uint32_t index) {
    buffer[index] = word;
    sum = absorb(sum, word, index);
  });
  __threadfence_system();
  return block_sum(sum);
}

__device__ void scan_slot(const ScanParameters& scan, std::uint32_t index) {
  __shared__ unsigned long long position;
  const Tables& tables = scan.tables;
  Slot slot = tables.slots[index];
  const Word hash = hash_and_follow(scan, slot);
  if (same(hash, slot.hash)) return;

  if (threadIdx.x == 0) position = reserve_entry(tables);
  __syncthreads();
  slot.hash = hash;
  if (tables.buffers != nullptr && !same(hash, Word{}))
    slot.hash = copy_and_hash(slot, tables.buffers + position % tables.ring_capacity * (kChunkSize / sizeof(Word)));
  if (threadIdx.x != 0) return;
  tables.slots[index].hash = slot.hash;
  publish(tables, position, EntryKind::changed, slot);
}

__device__ void end_snapshot(const ScanParameters& scan) {
  const Tables& tables = scan.tables;
  const auto jobs = static_cast<std::uint32_t>(peek(tables.counters->queued) >> 32);
  Slot subject{};
  for (std::uint32_t i = 0; scan.is_before && i < jobs; ++i) {
    subject.allocation = peek(tables.jobs[i].allocation);
    if (subject.allocation != kNoAllocation) publish(tables, reserve_entry(tables), EntryKind::reached, subject);
  }
  subject.size = peek(tables.counters->unordered_begun) != peek(tables.counters->ended_at_before);
  publish(tables, reserve_entry(tables), EntryKind::end, subject);
  __threadfence_system();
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
                                                 edit.insert ? static_cast<std::uint32_t>(size) : 0, region.shared};
    }
  }
}

// One block.
extern "C" __global__ void reprise_seed(const __grid_constant__ SeedParameters seed) {
  const ScanParameters& scan = seed.scan;
  const Tables& tables = scan.tables;
  Counters& counters = *tables.counters;
  __shared__ bool rescan;  // unordered work may have written anywhere since the last full scan
  if (threadIdx.x == 0) rescan = false;
  if (threadIdx.x == 0 && !seed.continues && !peek(tables.marks->abandoned)) {
    poke(tables.marks->started, scan.snapshot);
    counters.queued = counters.next_ticket = counters.finished_tickets = counters.exited_blocks = 0;
    counters.live_snapshot = scan.snapshot;
    const std::uint32_t ended = peek(counters.unordered_ended);
    __threadfence();
    rescan = scan.is_before && seed.slot_count != 0 && peek(counters.unordered_begun) != counters.ended_at_after;
    (scan.is_before ? counters.ended_at_before : counters.ended_at_after) = ended;
    if (rescan) queue(scan, {0, seed.slot_count}, kNoAllocation);
  }
  __syncthreads();
  if (peek(counters.live_snapshot) != scan.snapshot) return;

  for (std::uint32_t i = threadIdx.x; !rescan && i < seed.span_count; i += blockDim.x)
    queue(scan, seed.spans[i], kNoAllocation);
  for (std::uint32_t i = threadIdx.x; i < seed.root_count; i += blockDim.x)
    if (Region* region = region_holding(tables, seed.roots[i])) reach(scan, *region);
  if (scan.is_before ? seed.pointed_since == 0 : scan.shared_only && scan.follow_size == 0) return;
  for (std::uint32_t i = threadIdx.x; i < tables.region_count; i += blockDim.x) {
    // A launch's "after" covers exactly what its "before" did.
    Region& region = tables.regions[i];
    if (scan.is_before && region.pointed_at >= seed.pointed_since) reach(scan, region);
    if (!scan.is_before && region.reached_at == scan.snapshot - 1) reach_alone(scan, region);
  }
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, 4)
    reprise_scan(const __grid_constant__ ScanParameters scan) {
  __shared__ std::uint32_t slot;
  Counters& counters = *scan.tables.counters;
  if (peek(counters.live_snapshot) != scan.snapshot) return;

  std::uint32_t job_index = 0;
  for (;;) {
    if (threadIdx.x == 0) slot = claim_slot(scan, job_index);
    __syncthreads();
    if (slot == kNoSlot) break;
    scan_slot(scan, slot);
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(&counters.finished_tickets, 1U);
    }
  }
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(&counters.exited_blocks, 1U) == gridDim.x - 1) end_snapshot(scan);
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
