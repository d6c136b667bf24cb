// On the GPU: finding regions, and the queue of slots that a snapshot has yet to scan.
#pragma once

#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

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

__device__ inline bool same(Word a, Word b) { return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w; }
__device__ inline std::uint64_t join(std::uint32_t low, std::uint32_t high) { return std::uint64_t{high} << 32 | low; }

__device__ inline std::uint32_t chunk_count(const Region& region) {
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

__device__ inline std::uint32_t regions_below(const Region* regions, std::uint32_t count, std::uint64_t address) {
  return count_while(regions, count, [=](const Region& region) { return region.address < address; });
}

__device__ inline Region* region_holding(const Tables& tables, std::uint64_t address) {
  const std::uint32_t at_or_below = regions_below(tables.regions, tables.region_count, address + 1);
  if (at_or_below == 0) return nullptr;
  Region& region = tables.regions[at_or_below - 1];
  return address - region.address < region.size ? &region : nullptr;
}

// ---- The job queue

__device__ inline void queue(const ScanParameters& scan, SlotSpan span, std::uint32_t allocation) {
  const unsigned long long earlier = atomicAdd(&scan.tables.counters->queued, 1ULL << 32 | span.count);
  Job& job = scan.tables.jobs[earlier >> 32];
  job.span = span;
  job.first_ticket = static_cast<std::uint32_t>(earlier);
  job.allocation = allocation;
  __threadfence();
  poke(job.snapshot, scan.snapshot);
}

__device__ inline bool reach_alone(const ScanParameters& scan, Region& region) {
  if (peek(region.reached_at) == scan.snapshot) return false;
  const std::uint32_t reached_at = atomicExch(&region.reached_at, scan.snapshot);
  if (reached_at == scan.snapshot) return false;
  const bool is_known = scan.trusts_previous && !region.shared && reached_at + 1 == scan.snapshot &&
                        region.points_at != reached_at && !peek(scan.tables.counters->rescans);
  queue(scan, {region.first_slot, is_known ? 0 : chunk_count(region)}, region.allocation);
  return true;
}

// A walk ends at a region that another thread has claimed, since that thread walks on or has come from there.
__device__ inline void reach(const ScanParameters& scan, Region& region) {
  if (!reach_alone(scan, region) || region.group == 0) return;
  Region* const first = scan.tables.regions;
  Region* const last = first + scan.tables.region_count - 1;
  for (Region* at = &region; at != last && at[1].group == region.group && reach_alone(scan, at[1]);) ++at;
  for (Region* at = &region; at != first && at[-1].group == region.group && reach_alone(scan, at[-1]);) --at;
}

__device__ inline bool finds_more_jobs(const ScanParameters& scan) { return scan.is_before && scan.follow_size != 0; }

// Gives the number of tickets, once that exceeds this one or no job can still appear that holds it.
__device__ inline std::uint32_t await_ticket(const ScanParameters& scan, std::uint32_t ticket) {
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

__device__ inline void finish_ticket(const ScanParameters& scan) {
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
__device__ inline std::uint32_t claim_slot(const ScanParameters& scan, Place& place, std::uint32_t& ahead, Slot& slot) {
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

}  // namespace reprise::snapshot
