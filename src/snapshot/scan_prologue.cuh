// On the GPU: how the blocks of a snapshot begin and end it together.
#pragma once

#include "snapshot/job_queue.cuh"

namespace reprise::snapshot {

struct Entrance {
  // Read before the block entered. The first block's is thus older than all that the snapshot reads.
  unsigned long long unordered;
  bool is_first;
};

__device__ inline void enter(const ScanParameters& scan, Entrance& entrance) {
  Counters& counters = *scan.tables.counters;
  poke(entrance.unordered, peek(reinterpret_cast<const unsigned long long&>(counters.unordered_begun)));
  entrance.is_first = atomicMax(&counters.last_entered, scan.snapshot) < scan.snapshot;
}

// Returns the work indices of the ranges that are to be scanned, or kNoWork if the host has abandoned snapshots.
__device__ inline std::uint32_t reset_counters(const ScanParameters& scan, unsigned long long unordered) {
  Counters& counters = *scan.tables.counters;
  // The GPU and the host each write their own mark before they read the other's. So either this snapshot sees that it
  // was abandoned, or the host sees that it has started, and keeps the memory until it has finished.
  poke(scan.tables.marks->started, scan.snapshot);
  __threadfence_system();
  // All reads come first, so that their trips overlap.
  const std::uint32_t abandoned = peek(scan.tables.marks->abandoned);
  const std::uint32_t ended_at_after = peek(counters.ended_at_after);
  const std::uint32_t ended_at_previous = peek(counters.ended_at_this);
  const std::uint32_t bulk_points_at = peek(counters.bulk_points_at);
  if (abandoned) return kNoWork;

  const auto ended = static_cast<std::uint32_t>(unordered >> 32);
  // Unordered work may have written anywhere, and pointers have to be followed anew.
  const bool trusts = static_cast<std::uint32_t>(unordered) == ended_at_after &&
                      (bulk_points_at == 0 || bulk_points_at != scan.trusted_after);
  const std::uint32_t listed = trusts ? scan.needed_work : ranges_of(scan)[scan.range_count].first_work;
  counters.trusts = trusts;
  counters.queued = listed;
  counters.finished_work = counters.exited_blocks = 0;
  counters.ended_at_previous = ended_at_previous;
  counters.ended_at_this = ended;
  if (scan.moment == Moment::before) counters.ended_at_before = ended;
  if (scan.moment == Moment::before) counters.reached = 0;
  if (scan.moment == Moment::after) counters.ended_at_after = ended;
  return listed;
}

// By a whole block.
__device__ inline void queue_first_jobs(const ScanParameters& scan) {
  const Tables& tables = scan.tables;
  if (scan.pointed_since != 0 && tables.counters->pointed_at >= scan.pointed_since)
    for (std::uint32_t i = threadIdx.x; i < tables.region_count; i += blockDim.x)
      if (tables.regions[i].pointed_at >= scan.pointed_since) reach(scan, tables.regions[i]);
  // A launch's "after" covers exactly what its "before" did.
  const std::uint32_t reached = scan.moment == Moment::after && scan.follow_size != 0 ? tables.counters->reached : 0;
  for (std::uint32_t i = threadIdx.x; i < reached; i += blockDim.x) {
    Region* region = region_holding(tables, tables.reached[i]);
    if (region == nullptr || region->reached_at + 1 != scan.snapshot) continue;
    region->reached_at = scan.snapshot;
    queue(scan, *region);
  }
}

__device__ inline void end_snapshot(const ScanParameters& scan) {
  const Tables& tables = scan.tables;
  Counters& counters = *tables.counters;
  const std::uint32_t begun = peek(counters.unordered_begun);
  const std::uint32_t flags = (begun != peek(counters.ended_at_before) ? kOverlapsLaunch : 0) |
                              (begun != peek(counters.ended_at_previous) ? kOverlapsSnapshot : 0);
  // Each block has taken one work index that the queue did not hold.
  const std::uint32_t drawn = atomicExch(&counters.next_work, 0U);
  const unsigned long long position = reserve_entry(tables);
  if (drawn > scan.needed_work + 2 * gridDim.x) poke(tables.marks->grows, 1U);
  publish(tables, position, {{}, 0, 0, flags, EntryKind::end, 0, 0});
  poke(tables.marks->finished, scan.snapshot);
  poke(tables.marks->passed, scan.snapshot);
}

// By the whole of the first block to arrive. Only it asks the host whether the snapshot still counts.
__device__ inline void open_snapshot(const ScanParameters& scan, const Entrance& entrance) {
  __shared__ std::uint32_t listed;
  const Tables& tables = scan.tables;
  Counters& counters = *tables.counters;
  if (threadIdx.x == 0) listed = reset_counters(scan, entrance.unordered);
  __syncthreads();
  if (listed == kNoWork && threadIdx.x == 0) {
    poke(tables.marks->declined, 1U);
    atomicMax(&counters.last_abandoned, scan.snapshot);
  }
  if (listed == kNoWork) return;
  queue_first_jobs(scan);
  __syncthreads();
  if (threadIdx.x != 0) return;
  // With nothing to scan, as before most launches, the snapshot ends here.
  const bool is_empty = listed == 0 && peek(counters.queued) == 0;
  if (!is_empty) __threadfence();
  poke<unsigned long long>(counters.opened, join(is_empty ? kNoWork : listed, scan.snapshot));
  if (is_empty) end_snapshot(scan);
}

// Gives the work indices of the ranges, or kNoWork if there is nothing to do. The blocks of a snapshot that is empty
// or abandoned may run at the same time as later ones.
__device__ inline std::uint32_t await_prologue(const ScanParameters& scan) {
  const Counters& counters = *scan.tables.counters;
  for (;; __nanosleep(100)) {
    const unsigned long long opened = peek(counters.opened);
    const std::uint32_t last_abandoned = peek(counters.last_abandoned);
    if (opened >> 32 == scan.snapshot) return static_cast<std::uint32_t>(opened);
    if (opened >> 32 > scan.snapshot || last_abandoned >= scan.snapshot) return kNoWork;
  }
}

}  // namespace reprise::snapshot
