#pragma once

// What the snapshot kernels and the host code that drives them share.

#include <cstdint>

#include "base/hash_term.hpp"

namespace reprise::snapshot {

inline constexpr unsigned kBlockThreads = 256;
inline constexpr unsigned kBlocksPerMultiprocessor = 4;

// One tracked allocation. The GPU keeps them sorted by address, to find the one that a pointer lies in.
struct Region {
  std::uint64_t address;
  std::uint64_t size;
  std::uint32_t allocation;
  std::uint32_t first_slot;
  std::uint32_t shared;      // the host can write it too, and it is slow to read
  std::uint32_t reached_at;  // the last snapshot that had it in scope
  std::uint32_t pointed_at;  // the last snapshot that saw a pointer to it in memory
  std::uint32_t points_at;   // the last snapshot that saw a pointer in it to another region
  std::uint32_t group;       // neighbours with the same number, unless that is 0, are reached together
};

// One chunk, with the hash that it had when it was last scanned. A free slot has size 0.
struct Slot {
  Word hash;
  std::uint64_t address;
  std::uint32_t allocation;
  std::uint32_t size;
};

struct SlotSpan {
  std::uint32_t first;
  std::uint32_t count;
};

// Slots that a snapshot has yet to scan. Blocks draw tickets; this job owns `span.count` of them.
struct Job {
  SlotSpan span;
  std::uint32_t first_ticket;
  std::uint32_t allocation;  // kNoAllocation for a span that the host named
  std::uint32_t snapshot;    // written last, to publish the job
};
inline constexpr std::uint32_t kNoAllocation = ~0U;

struct Counters {
  unsigned long long queued;  // jobs << 32 | tickets; one atomic reserves both
  unsigned long long ring_reserved;
  unsigned long long ring_consumed;  // a cached copy of Marks::consumed
  std::uint32_t live_snapshot;
  std::uint32_t next_ticket;
  std::uint32_t finished_tickets;
  std::uint32_t exited_blocks;
  std::uint32_t rescans;  // unordered work may have written anywhere since the last "after"
  // Work that runs beside snapshots, as collectives must, is counted as it begins and as it ends.
  std::uint32_t unordered_begun;
  std::uint32_t unordered_ended;
  std::uint32_t ended_at_before;  // as the last snapshot of each kind started
  std::uint32_t ended_at_after;
};

// In pinned memory, which outlives a GPU fault. Snapshots are numbered from 1.
struct Marks {
  alignas(64) unsigned long long consumed;  // ring entries that the host is done with
  alignas(64) std::uint32_t abandoned;      // set by the host: snapshots that have not started do nothing
  alignas(64) std::uint32_t started;
  std::uint32_t finished;
  std::uint32_t passed;  // as `finished`, but streams wait on it, so the watchdog may raise it
};

enum class EntryKind : std::uint32_t {
  changed,  // the chunk has a new hash; unless that is zero, its bytes are in the ring's buffer of the same index
  reached,  // the allocation is in scope because a pointer led to it; kNoAllocation is to be passed over
  end,      // of the snapshot; `size` is 1 if unordered work has run since the launch's "before" started
};

struct RingEntry {
  Word hash;
  std::uint64_t address;
  std::uint32_t allocation;
  std::uint32_t size;
  EntryKind kind;
  unsigned long long stamp;  // position + 1, written last
};

// Where everything is, as the GPU addresses it.
struct Tables {
  Counters* counters;
  Slot* slots;
  Job* jobs;
  Region* regions;
  std::uint32_t region_count;
  std::uint32_t ring_capacity;
  Marks* marks;
  RingEntry* entries;
  Word* buffers;  // null when only hashes are wanted
};

struct EditParameters {
  static constexpr unsigned kCapacity = 32;
  Tables tables;
  Region* edited;  // receives the new table
  std::uint32_t insert;
  std::uint32_t count;
  Region regions[kCapacity];  // sorted by address
};

struct ScanParameters {
  Tables tables;
  std::uint32_t snapshot;
  std::uint32_t is_before;
  std::uint32_t shared_only;  // follow pointers into shared regions alone, since all others are scanned anyway
  // Nothing has been written since the snapshot before, so what that one scanned is known, unless it holds pointers.
  std::uint32_t trusts_previous;
  // Only a word from follow_start to follow_start + follow_size can be a pointer worth following.
  std::uint64_t follow_start;
  std::uint64_t follow_size;
};

struct SeedParameters {
  static constexpr unsigned kCapacity = 64;
  ScanParameters scan;
  std::uint32_t continues;  // more roots for a snapshot that an earlier launch began
  std::uint32_t is_last;
  std::uint32_t pointed_since;  // reach each region that memory has pointed to since this snapshot; 0 for none
  std::uint32_t slot_count;     // for a full scan, should unordered work make one necessary; 0 for none
  std::uint32_t span_count;
  std::uint32_t root_count;
  SlotSpan spans[kCapacity];
  std::uint64_t roots[kCapacity];
};

struct CountParameters {
  std::uint32_t* counter;
};

struct WordPair {
  std::uint64_t from;
  std::uint64_t to;
};

struct TranslateParameters {
  const Slot* slots;
  const WordPair* pairs;  // sorted by `from`
  std::uint32_t slot_count;
  std::uint32_t pair_count;
};

struct CompeteParameters {
  std::uint32_t* scratch;
  std::uint32_t scratch_words;
  std::uint32_t seed;
  std::uint32_t most_cycles;
};

}  // namespace reprise::snapshot
