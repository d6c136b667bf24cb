#pragma once

// What the host shares with the patches, which the Sanitizer API calls before each access, and with the kernels that
// work on their results.

#include <cstdint>

namespace reprise::trace {

using Word = unsigned long long;  // as CUDA's atomics take it

inline constexpr unsigned kLineShift = 6;
inline constexpr unsigned kPageShift = 21;
inline constexpr unsigned kLinesInPage = 1U << (kPageShift - kLineShift);
enum Use : std::uint8_t { kReads, kWrites, kAtomics, kUses };
// A page that is touched gets a slot, with planes of one bit for each byte. One bit of a block's index divides the
// blocks into two halves. The first has a plane for each use, and the second its own for reads and writes.
inline constexpr unsigned kSecondHalfPlanes = kUses;
// The last plane tells which blocks used a line. Its words have the bits that were set in some block's index, a flag
// for a byte that was stored twice, and the bits that were clear in some index.
inline constexpr unsigned kBlocksPlane = kUses + 2;
inline constexpr unsigned kIndexBits = 31;
inline constexpr Word kStoredTwice = Word{1} << kIndexBits;
inline constexpr Word kAnyBlock = ~(kStoredTwice | kStoredTwice << 32);
inline constexpr unsigned kPlanes = kBlocksPlane + 1;
// The sets that are made of the planes: one for each use, and the bytes that one half writes and the other uses.
inline constexpr unsigned kBetweenBlocks = kUses;
inline constexpr unsigned kSets = kUses + 1;

// As the Sanitizer API describes an access.
inline constexpr unsigned kRead = 1;
inline constexpr unsigned kWrite = 2;
inline constexpr unsigned kPrefetch = 8;
inline constexpr unsigned kSecondHalf = 1U << 31;  // this one is reprise's own

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array has no device code
struct Event {
  Word pc;  // 0 until the rest has been written
  Word address;
  Word value;
  unsigned block[3];
  unsigned thread[3];
  unsigned flags;
  unsigned is_valid;  // a read of the address did not fault
};

inline constexpr unsigned kMostHits = 64;
inline constexpr unsigned kMostUnmapped = 256;
inline constexpr unsigned kSampleLength = 16;

// In pinned memory, so that it outlives a fault and can be read during a hang.
struct Report {
  Event hits[kMostHits];            // of the watched byte
  Event unmapped[kMostUnmapped];    // one for each page outside the program's memory, and misaligned ones
  Event samples[2][kSampleLength];  // one thread's next accesses, by turns
  Event shared_race[2];
};

inline constexpr unsigned kMapWords = 16;
inline constexpr unsigned kMostBoxes = 1 << 20;

// A load by the tensor memory accelerator.
struct Box {
  unsigned map[kMapWords];
  int at[5];
  unsigned offsets;  // of im2col
  unsigned mode;
  Event event;
};

struct Range {
  Word start;
  Word end;
};

inline constexpr unsigned kRacingBlocks = 32;
inline constexpr unsigned kSharedWords = (256 << 10) / 4;

// The last access of each kind to each word of a block's shared memory.
struct SharedShadow {
  unsigned barriers[1024];  // that each thread has passed
  Word last[kSharedWords][kUses];
};

struct State {
  Word* planes;
  Word* pages;     // by slot: the page's number plus 1
  unsigned* used;  // the slots that have a page
  unsigned slot_mask;
  unsigned used_count;
  unsigned step_count;
  unsigned has_run;
  unsigned has_overflowed;
  unsigned has_unknown_box;
  unsigned knows_zero_fill;
  Box* boxes;
  Word* box_hashes;
  Word salt;  // makes those of earlier launches stale
  unsigned box_count;
  unsigned split_bit;
  unsigned doubted_bits;    // in which the indices of two blocks that may race differ
  unsigned skipped_halves;  // a bit for each, as in the next
  unsigned marked_halves;

  // The rest serves the patches that find a thread.
  Report* report;
  Word watched;
  unsigned watched_flags;
  unsigned hit_count;
  unsigned marks_block;  // only its accesses are marked
  unsigned block[3];
  const Range* mapped;  // in order; without any, every address counts as mapped
  unsigned mapped_count;
  Word sample_every_ns;
  Word started_ns;
  Word sampled;  // the turn, and its thread
  unsigned sample_count;
  Word unmapped_keys[kMostUnmapped];
  SharedShadow* shadows;
  unsigned has_other_barriers;
  unsigned has_shared_race;
};

// From this line on, a set has this mask. A step that only ends a page sorts before one that begins the next.
struct Step {
  Word key;  // the set, the line, and a last bit that is 0 at a page's end
  Word mask;
};
inline constexpr unsigned kSetShift = 60;

// Some lines of one page, the same bytes in each, and their place in a copy of that page.
struct Span {
  Word address;
  Word copy;
  Word mask;
  unsigned lines;
  unsigned group;
};

inline constexpr unsigned kPartsOfSpan = 16;  // a block works on each
inline constexpr unsigned kFloatTypes = 4;    // f64, f32, f16 and bf16
inline constexpr unsigned kNoType = kFloatTypes;

// How the spans of one group differ from their copies.
struct Group {
  unsigned type;     // with a type, whole elements are marked
  double tolerance;  // and only those that differ by more
  unsigned differs;
  unsigned was_unmarked;
  // By type, over the elements that differ. The first two are the bits of doubles.
  Word largest[kFloatTypes];
  Word scale[kFloatTypes];
  Word elements[kFloatTypes];
  Word coarse_elements[kFloatTypes];
};
// NOLINTEND(modernize-avoid-c-arrays)

enum class SpanWork : unsigned {
  save,
  restore,
  fill,
  invert,
  measure,
  mark,           // as writes, the bytes that differ
  mark_inverted,  // from the inverse of the copy
  mark_roughly,   // in each line, from the first that differs to the last
};

struct SpanParameters {
  const Span* spans;
  unsigned count;
  SpanWork work;
  Word value;  // to fill with
  Group* groups;
  State* state;
};

}  // namespace reprise::trace
