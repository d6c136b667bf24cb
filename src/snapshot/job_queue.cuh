// On the GPU: finding regions, and the queue of slots that a snapshot has yet to scan.
#pragma once

#include "snapshot/ring_writer.cuh"

namespace reprise::snapshot {

constexpr std::uint32_t kNoSlot = ~0U;
constexpr std::uint32_t kNoWork = ~0U;

__device__ inline bool same(Word a, Word b) { return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w; }
__device__ inline std::uint64_t join(std::uint32_t low, std::uint32_t high) { return std::uint64_t{high} << 32 | low; }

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

__device__ inline std::uint32_t regions_below(const Region* regions, std::uint32_t count, std::uint64_t address) {
  return count_while(regions, count, [=](const Region& region) { return region.address < address; });
}

__device__ inline Region* region_holding(const Tables& tables, std::uint64_t address) {
  const std::uint32_t at_or_below = regions_below(tables.regions, tables.region_count, address + 1);
  if (at_or_below == 0) return nullptr;
  Region& region = tables.regions[at_or_below - 1];
  return address - region.address < region.size ? &region : nullptr;
}

// ---- What the host listed

__device__ inline const ScanRange* ranges_of(const ScanParameters& scan) {
  return scan.range_count < ScanParameters::kCapacity ? scan.ranges : scan.tables.ranges;
}

__device__ inline bool holds_slot(const ScanRange* ranges, std::uint32_t count, std::uint32_t slot) {
  const ScanRange* next =
      ranges + count_while(ranges, count, [=](const ScanRange& range) { return range.first_slot <= slot; });
  return next != ranges && slot - next[-1].first_slot < next->first_work - next[-1].first_work;
}

__device__ inline bool is_listed(const ScanParameters& scan, const Region& region) {
  const ScanRange* ranges = ranges_of(scan);
  return holds_slot(ranges, scan.needed_count, region.first_slot) ||
         holds_slot(ranges + scan.needed_count, scan.range_count - scan.needed_count, region.first_slot);
}

// ---- The job queue

__device__ inline void queue(const ScanParameters& scan, const Region& region) {
  const unsigned long long earlier = atomicAdd(&scan.tables.counters->queued, 1ULL << 32 | chunk_count(region));
  Job& job = scan.tables.jobs[earlier >> 32];
  job.span = {region.first_slot, chunk_count(region)};
  __threadfence();
  poke<unsigned long long>(job.stamp, join(static_cast<std::uint32_t>(earlier), scan.snapshot));
}

__device__ __attribute__((noinline)) inline bool reach_alone(const ScanParameters& scan, Region& region) {
  const Tables& tables = scan.tables;
  if (peek(region.reached_at) == scan.snapshot) return false;
  const std::uint32_t reached_at = atomicExch(&region.reached_at, scan.snapshot);
  if (reached_at == scan.snapshot) return false;
  const bool is_known = scan.nothing_written && reached_at == scan.trusted_after && can_be_trusted(region) &&
                        peek(tables.counters->trusts);
  if (!is_known) queue(scan, region);
  tables.reached[atomicAdd(&tables.counters->reached, 1U)] = region.address;
  publish(tables, reserve_entry(tables), {{}, region.address, region.allocation, 0, EntryKind::reached, 0, 0});
  return true;
}

// A walk ends at a region that another thread has claimed, since that thread walks on or has come from there.
__device__ inline void reach(const ScanParameters& scan, Region& region) {
  if (is_listed(scan, region) || !reach_alone(scan, region) || region.group == 0) return;
  Region* const first = scan.tables.regions;
  Region* const last = first + scan.tables.region_count - 1;
  for (Region* at = &region; at != last && at[1].group == region.group && reach_alone(scan, at[1]);) ++at;
  for (Region* at = &region; at != first && at[-1].group == region.group && reach_alone(scan, at[-1]);) --at;
}

// What a block remembers of the queue, so that a chunk costs it one trip to memory and not five.
struct Place {
  std::uint32_t listed;  // the work indices of the ranges
  std::uint32_t work_count;
  std::uint32_t jobs;
  std::uint32_t first_work;  // of `span`
  SlotSpan span;
  std::uint32_t done;  // work indices that it has yet to count as finished
};

// Returns once the queue holds this work index, or no job can still appear that does.
__device__ inline void await_work(const ScanParameters& scan, Place& place, std::uint32_t work) {
  Counters& counters = *scan.tables.counters;
  const bool may_grow = scan.moment == Moment::before && scan.follow_size != 0;
  if (may_grow && place.done != 0) atomicAdd(&counters.finished_work, place.done);
  place.done = 0;
  for (;; __nanosleep(50)) {
    const std::uint32_t finished = may_grow ? peek(counters.finished_work) : 0;
    const unsigned long long queued = peek(counters.queued);
    place.work_count = static_cast<std::uint32_t>(queued);
    place.jobs = static_cast<std::uint32_t>(queued >> 32);
    if (work < place.work_count || !may_grow) return;
    // A block queues jobs before it counts its work indices as finished, so the queue has to be read last.
    if (finished == place.work_count && peek(counters.queued) == queued) return;
  }
}

__device__ inline void find_span(const ScanParameters& scan, Place& place, std::uint32_t work) {
  if (work < place.listed) {
    const ScanRange* next = ranges_of(scan);
    next += count_while(next, scan.range_count, [=](const ScanRange& one) { return one.first_work <= work; });
    place.first_work = next[-1].first_work;
    place.span = {next[-1].first_slot, next->first_work - place.first_work};
    return;
  }
  const auto first_work = [&](const Job& job) {
    while (peek(job.stamp) >> 32 != scan.snapshot) __nanosleep(50);
    return static_cast<std::uint32_t>(peek(job.stamp));
  };
  const Job* next = scan.tables.jobs;
  next += count_while(next, place.jobs, [&](const Job& job) { return first_work(job) <= work; });
  place.first_work = first_work(next[-1]);
  __threadfence();
  place.span = {peek(next[-1].span.first), peek(next[-1].span.count)};
}

__device__ inline std::uint32_t take_work(const ScanParameters& scan) {
  return atomicAdd(&scan.tables.counters->next_work, 1U);
}

// The slot of a work index that the queue holds.
__device__ inline std::uint32_t take_slot(const ScanParameters& scan, Place& place, std::uint32_t work, Slot& slot) {
  const std::uint32_t needed = scan.needed_work;
  const std::uint32_t wanted = scan.is_backwards && work < needed ? needed - 1 - work : work;
  if (wanted - place.first_work >= place.span.count) find_span(scan, place, wanted);
  const std::uint32_t index = place.span.first + wanted - place.first_work;
  slot = scan.tables.slots[index];
  ++place.done;
  return index;
}

// The next slot for this block to scan. `work` is one that it has taken.
__device__ inline std::uint32_t claim_slot(const ScanParameters& scan, Place& place, std::uint32_t work, Slot& slot) {
  for (;; work = take_work(scan)) {
    if (work >= place.work_count) await_work(scan, place, work);
    if (work >= place.work_count) return kNoSlot;
    const std::uint32_t index = take_slot(scan, place, work, slot);
    if (slot.size != 0) return index;
  }
}

}  // namespace reprise::snapshot
