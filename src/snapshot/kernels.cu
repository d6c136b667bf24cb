// The kernels that watch GPU memory. A snapshot is reprise_seed, which queues what to look at, then reprise_scan,
// which hashes it and sends what changed to the host. Built for the host, they have one thread to a
// block. No block waits for one that has not started.

#include "snapshot/chunk_hash.cuh"
#include "snapshot/job_queue.cuh"

using namespace reprise;
using namespace reprise::snapshot;

namespace {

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
