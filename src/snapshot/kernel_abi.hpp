#pragma once

// What the snapshot kernels and the host code that drives them share.

#include <cstdint>

#include "base/hash_term.hpp"

namespace reprise::snapshot {

inline constexpr unsigned kBlockThreads = 256;
// With four, the scan spills registers and is a tenth slower.
inline constexpr unsigned kBlocksPerMultiprocessor = 3;

// One tracked allocation. The GPU keeps them sorted by address, to find the one that a pointer lies in.
struct Region {
  std::uint64_t address;
  std::uint64_t size;
  std::uint32_t allocation;
  std::uint32_t first_slot;
  std::uint32_t shared;      // the host can write it too, and it is slow to read
  std::uint32_t reached_at;  // the last snapshot that had it in scope because of a pointer in memory
  std::uint32_t pointed_at;  // the last snapshot that saw a pointer to it in memory
  std::uint32_t group;       // neighbours with the same number, unless that is 0, are reached together
};

REPRISE_HOST_DEVICE inline std::uint32_t chunk_count(const Region& region) {
  return static_cast<std::uint32_t>((region.size + kChunkSize - 1) / kChunkSize);
}

// Whether a "before" may pass over it. Small regions are always read again: that costs little, and they are the ones
// that tend to hold pointers.
REPRISE_HOST_DEVICE inline bool can_be_trusted(const Region& region) {
  return !region.shared && region.size > kChunkSize;
}

// One chunk, with the hash that it had when it was last scanned. A free slot has size 0.
struct Slot {
  Word hash;
  std::uint64_t address;
  std::uint32_t allocation;
  std::uint32_t size : 31;
  std::uint32_t is_unsent : 1;  // only an audit has seen this hash
};

struct SlotSpan {
  std::uint32_t first;
  std::uint32_t count;
};

// Blocks take a work index for each slot that they scan. The host lists those that it knows of as ranges, each of which
// ends where the next begins. Jobs are those that pointers in memory lead to.
struct ScanRange {
  std::uint32_t first_work;
  std::uint32_t first_slot;
};

struct Job {
  SlotSpan span;
  unsigned long long stamp;  // snapshot << 32 | first work index; written last, to publish the job
};

struct Counters {
  // The block that opens a snapshot tells the others: snapshot << 32 | the work indices of its ranges.
  alignas(128) unsigned long long opened;
  std::uint32_t last_abandoned;
  alignas(128) std::uint32_t last_entered;
  alignas(128) std::uint32_t next_work;    // 0 between snapshots
  alignas(128) unsigned long long queued;  // jobs << 32 | work indices; one atomic reserves both
  std::uint32_t finished_work;
  alignas(128) unsigned long long ring_reserved;
  unsigned long long ring_consumed;  // a cached copy of Marks::consumed
  std::uint32_t is_asking_host;
  std::uint32_t exited_blocks;
  std::uint32_t reached;         // how many regions the last "before" found through pointers in memory
  std::uint32_t pointed_at;      // the last snapshot that saw any pointer to follow
  std::uint32_t bulk_points_at;  // the same, in a region of several chunks
  std::uint32_t trusts;          // what the last "after" found still holds, as far as the GPU knows
  // Work that runs beside snapshots, as collectives must, is counted as it begins and as it ends. The two are read
  // as one word.
  alignas(8) std::uint32_t unordered_begun;
  std::uint32_t unordered_ended;
  std::uint32_t ended_at_before;  // as the last snapshot of each kind started
  std::uint32_t ended_at_after;
  std::uint32_t ended_at_this;  // as this snapshot started, and the one before it
  std::uint32_t ended_at_previous;
};

// In pinned memory, which outlives a GPU fault. Snapshots are numbered from 1.
struct Marks {
  alignas(64) unsigned long long consumed;  // ring entries that the host is done with
  alignas(64) std::uint32_t abandoned;      // set by the host: snapshots that have not started do nothing
  alignas(64) std::uint32_t started;
  std::uint32_t declined;  // one has seen `abandoned`; those before it are over, and those after it will see it too
  std::uint32_t finished;
  std::uint32_t passed;  // as `finished`, but streams wait on it, so the watchdog may raise it
  std::uint32_t grows;   // some snapshot had more to scan than the host could know
};

// The base of an array may lie this far outside it.
inline constexpr std::uint64_t kAddressMargin = 1 << 20;
// Added to an entry's `size`, if the scan was asked to tell.
inline constexpr std::uint32_t kHoldsAddresses = 1U << 31;

enum class EntryKind : std::uint32_t {
  changed,   // the chunk has a new hash; unless that is zero, its bytes are in the ring's buffer of the same index
  revealed,  // the same, but an audit has seen that hash before
  audited,   // an audit found a new hash; the bytes stay on the GPU
  reached,   // the allocation is in scope because a pointer in memory led to it
  end,       // of the snapshot; `size` holds the flags below
};
// Unordered work has run since the launch's "before" started, and since the previous snapshot started.
inline constexpr std::uint32_t kOverlapsLaunch = 1;
inline constexpr std::uint32_t kOverlapsSnapshot = 2;

// Its parts reach the host in any order, and `check` tells when all have. A fence would cost a trip over the bus.
struct RingEntry {
  Word hash;
  std::uint64_t address;
  std::uint32_t allocation;
  std::uint32_t size;
  EntryKind kind;
  std::uint32_t turn;  // position + 1
  unsigned long long check;
};

REPRISE_HOST_DEVICE inline unsigned long long check_of(const RingEntry& entry) {
  const Word place{static_cast<std::uint32_t>(entry.address), static_cast<std::uint32_t>(entry.address >> 32),
                   entry.allocation, entry.size};
  const Word mixed = philox(add_lanes(entry.hash, philox(place, static_cast<std::uint32_t>(entry.kind))), entry.turn);
  return static_cast<unsigned long long>(mixed.x) << 32 | mixed.y;
}

// Where everything is, as the GPU addresses it.
struct Tables {
  Counters* counters;
  Slot* slots;
  Job* jobs;
  ScanRange* ranges;       // when they do not fit in the parameters
  std::uint64_t* reached;  // addresses of regions
  Region* regions;
  std::uint32_t region_count;
  std::uint32_t ring_capacity;
  Marks* marks;
  RingEntry* entries;
  Word* buffers;  // null when only hashes are wanted
};

struct EditParameters {
  static constexpr unsigned kCapacity = 96;
  Tables tables;
  Region* edited;  // receives the new table
  std::uint32_t removed;
  std::uint32_t inserted;
  Region regions[kCapacity];  // those removed and then those inserted, each sorted by address
};

enum class Moment : std::uint32_t {
  before,
  after,
  audit,
  baseline,  // an audit that reports nothing
};

struct ScanParameters {
  static constexpr unsigned kCapacity = 48;
  Tables tables;
  std::uint32_t snapshot;
  Moment moment;
  std::uint32_t shared_only;      // follow pointers into shared regions alone, since all others are scanned anyway
  std::uint32_t pointed_since;    // reach each region that memory has pointed to since this snapshot; 0 for none
  std::uint32_t trusted_after;    // the "after" whose findings may still hold; 0 for none
  std::uint32_t nothing_written;  // since then, so they may also hold for regions that the host does not list
  std::uint32_t tells_addresses;  // of each chunk that changed, whether it seems to hold any
  std::uint32_t is_backwards;     // the needed ranges are taken from their end
  // Only a word from follow_start to follow_start + follow_size can be a pointer worth following.
  std::uint64_t follow_start;
  std::uint64_t follow_size;
  // Only a word whose upper half is one of these is worth a second look, to follow it or to tell of it.
  std::uint32_t first_upper_half;
  std::uint32_t upper_halves;
  // First those that must be scanned, then those that need not be if the GPU trusts too. Each part is sorted by slot.
  std::uint32_t needed_count;
  std::uint32_t range_count;
  std::uint32_t needed_work;
  ScanRange ranges[kCapacity];  // with one more that marks the end
};

struct ListParameters {
  static constexpr unsigned kCapacity = 480;
  ScanRange* to;
  std::uint32_t count;
  ScanRange ranges[kCapacity];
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

// Floats that one block searches for NaNs. It lies in pinned memory.
struct Probe {
  std::uint64_t address;
  // For each element of 8 bytes: all its bits but the sign, and what carries a NaN into the sign when it is added.
  std::uint64_t magnitudes;
  std::uint64_t carry;
  std::uint64_t inf_carry;  // the same for an infinity or a NaN
  std::uint32_t size;
  // The results.
  std::uint32_t hash;
  std::uint32_t nans;
  std::uint32_t first;  // the offsets of the last bytes of the first and the last
  std::uint32_t last;
  std::uint32_t has_inf;
};

struct ProbeParameters {
  Probe* probes;
  std::uint32_t count;
};

// Bytes in rows and layers. Those without gaps are one row.
struct PitchedBytes {
  std::uint8_t* start;
  std::uint64_t width;
  std::uint64_t height;
  std::uint64_t pitch;
  std::uint64_t layer_pitch;
};

struct TransferParameters {
  PitchedBytes to;
  PitchedBytes from;    // without a start, it is a fill
  std::uint64_t value;  // of a fill, repeated to fill 8 bytes
  std::uint64_t size;
};

struct CompeteParameters {
  std::uint32_t* scratch;
  std::uint32_t scratch_words;
  std::uint32_t seed;
  std::uint32_t most_cycles;
};

}  // namespace reprise::snapshot
