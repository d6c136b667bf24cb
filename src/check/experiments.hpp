#pragma once

// What the analysis learns of a launch by running it.

#include "check/accesses.hpp"

namespace reprise::checking {

// How runs on the same inputs differ.
enum class Variation {
  none,
  rounding,
  unclear,  // by more, but a float sum that cancels may do that, or only a traced run differed
  large,
};
constexpr std::array<std::string_view, 4> enum_names(Variation /*unused*/) {
  return {"none", "rounding", "unclear", "large"};
}

struct Observation {
  Accesses accesses{};
  bool has_reads = true;  // otherwise only the bytes that it changed are known
  ByteSet wild{};         // of those, the ones far from all of the program's memory
  ByteSet by_handle{};    // of the reads, what its textures hold
  Variation variation = Variation::none;
  ByteSet varying{};         // unless that is by rounding
  ByteSet between_blocks{};  // that one block wrote and another used; kept only if their order changes the result
  bool releases_dependents = false;
  bool waits_first = false;  // for the launch that it depends on, before it lets the next one start
  std::string incomplete{};  // why it may have made other accesses too
  REPRISE_FIELDS(accesses, has_reads, wild, by_handle, variation, varying, between_blocks, releases_dependents,
                 waits_first, incomplete)
};

// Each runs the launch that has just been observed again, and leaves its result in memory as it was.
class Experiments {
 public:
  struct Influence {
    ByteSet changes{};  // in its result
    bool fails = false;

    bool matters() const { return fails || !changes.empty(); }
  };

  Experiments() = default;
  Experiments(Experiments&&) = delete;
  virtual ~Experiments() = default;

  // With other values in those bytes. The `indices` among them only get zeros, since other integers could not occur.
  virtual Influence poison(const ByteSet& bytes, const ByteSet& indices) = 0;
  // Whether it only copies those bytes to the places that they change.
  virtual bool only_moves(const ByteSet& bytes, const ByteSet& changes) = 0;
  // As a dependent launch, behind one that lets it start at once, and writes `late` only as it ends. Until then, the
  // `stale` among those hold other values.
  virtual Influence overlap(const ByteSet& late, const ByteSet& stale) = 0;
  // The words in those bytes, before the launch, that may be pointers.
  virtual std::vector<std::uint64_t> pointers_in(const ByteSet& bytes) = 0;
};

}  // namespace reprise::checking
