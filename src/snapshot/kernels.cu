// The kernels that watch GPU memory. A snapshot is one launch of reprise_scan, which hashes what is in scope and sends
// what changed to the host. Built for the host, they have one thread to a block. No block waits for one that has not
// started.

#include "snapshot/chunk_hash.cuh"
#include "snapshot/scan_prologue.cuh"

using namespace reprise;
using namespace reprise::snapshot;

namespace {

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
  Counters& counters = *scan.tables.counters;
  region->pointed_at = counters.pointed_at = scan.snapshot;
  if (!scan.shared_only && can_be_trusted(*region_holding(scan.tables, slot.address)))
    counters.bulk_points_at = scan.snapshot;
  if (scan.moment == Moment::before) reach(scan, *region);
}

// Rare paths are kept out of line, so that the common one is short and keeps its registers.
__device__ __attribute__((noinline)) void follow_pointers(const ScanParameters& scan, const Slot& slot) {
  for (std::uint32_t index = threadIdx.x; index * sizeof(Word) < slot.size; index += blockDim.x) {
    const Word word = load_word(slot, index);
    follow(scan, slot, index, join(word.x, word.y));
    follow(scan, slot, index, join(word.z, word.w));
  }
  __threadfence();
}

// Of one thread's share of a chunk.
struct Reading {
  Word sum;
  bool may_point;
};

__device__ Reading read_slot(const ScanParameters& scan, const Slot& slot) {
  // The loop looks only at upper halves, which costs one instruction for each.
  const std::uint32_t lowest = scan.first_upper_half;
  std::uint32_t nearest = ~0U;
  Word sum{};
  each_word(slot, [&](Word word, std::uint32_t index) {
    sum = absorb_quickly(sum, word, index);
    nearest = min(nearest, word.y - lowest);
    nearest = min(nearest, word.w - lowest);
  });
  return {sum, nearest < scan.upper_halves};
}

// The host may be writing the chunk, so the hash that counts is that of the bytes that were copied.
__device__ __attribute__((noinline)) Word copy_and_hash(const Slot& slot, Word* buffer) {
  Word sum{};
  each_word(slot, [&](Word word, std::uint32_t index) {
    buffer[index] = word;
    sum = absorb_quickly(sum, word, index);
  });
  __threadfence_system();
  return block_sum(sum);
}

// Only then can two runs' hashes differ merely because their addresses do.
__device__ __attribute__((noinline)) bool holds_addresses(const Tables& tables, const Slot& slot, bool may_point) {
  const std::uint64_t lowest = tables.regions[0].address;
  std::uint32_t found = 0;
  const auto look_at = [&](std::uint64_t value) {
    if (value >= kHostAddressEnd || found != 0) return;
    found = is_like_host_address(value);
    if (found != 0 || value + kAddressMargin < lowest) return;
    const Region& nearest =
        tables.regions[regions_below(tables.regions, tables.region_count, value + kAddressMargin + 1) - 1];
    found = value < nearest.address + nearest.size + kAddressMargin;
  };
  for (std::uint32_t index = threadIdx.x; may_point && index * sizeof(Word) < slot.size; index += blockDim.x) {
    const Word word = load_word(slot, index);
    look_at(join(word.x, word.y));
    look_at(join(word.z, word.w));
  }
  __syncthreads();
  return block_sum({found, 0, 0, 0}).x != 0;
}

__device__ void report_slot(const ScanParameters& scan, std::uint32_t index, const Slot& slot, Reading reading) {
  __shared__ unsigned long long position;
  const Tables& tables = scan.tables;
  if (reading.may_point && scan.follow_size != 0) follow_pointers(scan, slot);
  Word hash = block_sum(reading.sum);
  const bool has_changed = !same(hash, slot.hash);
  const bool is_audit = scan.moment >= Moment::audit;
  if (!has_changed && (is_audit || !slot.is_unsent)) return;
  if (threadIdx.x == 0 && scan.moment != Moment::baseline) position = reserve_entry(tables);
  if (tables.buffers != nullptr && !is_audit && !same(hash, Word{})) {
    __syncthreads();
    hash = copy_and_hash(slot, tables.buffers + position % tables.ring_capacity * (kChunkSize / sizeof(Word)));
  }
  const std::uint32_t flags =
      scan.tells_addresses && !is_audit && holds_addresses(tables, slot, reading.may_point) ? kHoldsAddresses : 0;
  if (threadIdx.x != 0) return;
  tables.slots[index] = {hash, slot.address, slot.allocation, slot.size, is_audit};
  __threadfence();
  const EntryKind kind = is_audit ? EntryKind::audited : has_changed ? EntryKind::changed : EntryKind::revealed;
  if (scan.moment != Moment::baseline)
    publish(tables, position, {hash, slot.address, slot.allocation, slot.size | flags, kind, 0, 0});
}

}  // namespace

// Removes and inserts regions, and their slots, in stream order. After snapshots were abandoned, edits may overlap and
// spoil the tables, which are then built anew.
extern "C" __global__ void reprise_edit(const __grid_constant__ EditParameters edit) {
  const Tables& tables = edit.tables;
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t threads = gridDim.x * blockDim.x;
  const Region* const removed = edit.regions;
  const Region* const inserted = edit.regions + edit.removed;
  for (std::uint32_t i = thread; i < tables.region_count; i += threads) {
    const Region& region = tables.regions[i];
    const std::uint32_t gone = regions_below(removed, edit.removed, region.address);
    if (gone <= i && (gone == edit.removed || removed[gone].address != region.address))
      edit.edited[i - gone + regions_below(inserted, edit.inserted, region.address)] = region;
  }
  for (std::uint32_t i = thread; i < edit.inserted; i += threads) {
    const std::uint32_t below = regions_below(tables.regions, tables.region_count, inserted[i].address);
    edit.edited[i + below - min(below, regions_below(removed, edit.removed, inserted[i].address))] = inserted[i];
  }

  // A slot that goes from one region to another is written twice by the same thread, so in order.
  for (std::uint32_t i = 0; i < edit.removed + edit.inserted; ++i) {
    const Region& region = edit.regions[i];
    const std::uint32_t first = (thread + threads - region.first_slot % threads) % threads;
    for (std::uint32_t chunk = first; chunk < chunk_count(region); chunk += threads) {
      const std::uint64_t offset = std::uint64_t{chunk} * kChunkSize;
      const std::uint64_t size = region.size - offset < kChunkSize ? region.size - offset : kChunkSize;
      tables.slots[region.first_slot + chunk] = {Word{}, region.address + offset, region.allocation,
                                                 i < edit.removed ? 0 : static_cast<std::uint32_t>(size), 0};
    }
  }
}

extern "C" __global__ void reprise_list(const __grid_constant__ ListParameters list) {
  for (std::uint32_t i = threadIdx.x; i < list.count; i += blockDim.x) list.to[i] = list.ranges[i];
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    reprise_scan(const __grid_constant__ ScanParameters scan) {
  // Two of each, so that the first thread can claim the next while the others are still at the last.
  __shared__ Slot slots[2];
  __shared__ std::uint32_t indices[2];
  __shared__ Place place;
  __shared__ Entrance entrance;
  if (threadIdx.x == 0) enter(scan, entrance);
  __syncthreads();
  if (entrance.is_first) open_snapshot(scan, entrance);
  if (threadIdx.x == 0) {
    const std::uint32_t listed = await_prologue(scan);
    place = {listed, listed, 0, 0, {}, 0};
    if (listed != kNoWork) indices[0] = claim_slot(scan, place, take_work(scan), slots[0]);
  }
  __syncthreads();
  if (place.listed == kNoWork) return;

  for (std::uint32_t turn = 0; indices[turn % 2] != kNoSlot; ++turn) {
    const Slot& slot = slots[turn % 2];
    const std::uint32_t index = indices[turn % 2];
    const Reading reading = read_slot(scan, slot);
    // Now, since the report hides its trip. Any earlier, it might be one that another block would get to sooner.
    const std::uint32_t work = threadIdx.x == 0 ? take_work(scan) : kNoWork;
    report_slot(scan, index, slot, reading);
    if (threadIdx.x == 0) indices[~turn % 2] = claim_slot(scan, place, work, slots[~turn % 2]);
    __syncthreads();
  }
  // What a block wrote has been fenced on the spot. A fence here would wait for its entries to reach the host.
  if (threadIdx.x == 0 && atomicAdd(&scan.tables.counters->exited_blocks, 1U) == gridDim.x - 1) end_snapshot(scan);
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

extern "C" __global__ void reprise_probe(const __grid_constant__ ProbeParameters all) {
  __shared__ Probe probe;
  for (std::uint32_t number = blockIdx.x; number < all.count; number += gridDim.x) {
    if (threadIdx.x == 0) probe = all.probes[number];
    __syncthreads();
    const std::uint64_t magnitudes = probe.magnitudes;
    const std::uint64_t carry = probe.carry;
    const std::uint64_t inf_carry = probe.inf_carry;
    std::uint64_t infinities = 0;
    Word sum{};
    std::uint32_t nans = 0;
    std::uint32_t first = ~0U;
    std::uint32_t last = 0;
    const auto look_at = [&](std::uint64_t value, std::uint32_t offset) {
      infinities |= ((value & magnitudes) + inf_carry) ^ ((value & magnitudes) + carry);
      for (std::uint64_t signs = ((value & magnitudes) + carry) & ~magnitudes; signs != 0; signs >>= 8, ++offset)
        if ((signs & 0xff) != 0) ++nans, first = min(first, offset), last = offset;
    };
    for (std::uint32_t start = 0; start < probe.size; start += kChunkSize) {
      each_word({{}, probe.address + start, 0, min(probe.size - start, std::uint32_t{kChunkSize}), 0},
                [&](Word word, std::uint32_t index) {
                  const std::uint32_t offset = start + index * sizeof(Word);
                  sum = absorb_quickly(sum, word, offset);
                  look_at(join(word.x, word.y), offset);
                  look_at(join(word.z, word.w), offset + 8);
                });
    }
    if (nans != 0) atomicMax(&probe.first, ~first), atomicMax(&probe.last, last);
    sum = block_sum({sum.x, nans, (infinities & ~magnitudes) != 0, 0});
    if (threadIdx.x == 0)
      all.probes[number] = {probe.address, magnitudes, carry,        inf_carry,  probe.size,
                            sum.x,         sum.y,      ~probe.first, probe.last, sum.z};
    __syncthreads();
  }
}

// A copy or a memset, for memory that the driver's own calls refuse.
extern "C" __global__ void reprise_transfer(const __grid_constant__ TransferParameters transfer) {
  const auto byte_at = [](const PitchedBytes& bytes, std::uint64_t index) {
    if (index < bytes.width) return bytes.start + index;
    const std::uint64_t row = index / bytes.width;
    return bytes.start + row / bytes.height * bytes.layer_pitch + row % bytes.height * bytes.pitch +
           index % bytes.width;
  };
  const std::uint64_t step = std::uint64_t{gridDim.x} * blockDim.x;
  for (std::uint64_t at = blockIdx.x * blockDim.x + threadIdx.x; at < transfer.size; at += step)
    *byte_at(transfer.to, at) = transfer.from.start != nullptr
                                    ? *byte_at(transfer.from, at)
                                    : static_cast<std::uint8_t>(transfer.value >> at % 8 * 8);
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
