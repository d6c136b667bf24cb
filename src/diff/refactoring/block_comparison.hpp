#pragma once

// Compares a block of one run with one of the other, wherever each lies and whatever wrote it.

#include <list>

#include "diff/compare/difference.hpp"

namespace reprise::diff {

struct LaunchMoment {
  std::uint64_t launch = 0;
  bool is_after = false;
};

// A block, over the time in which it may have been written. The launches at both moments must have it in scope.
struct BlockPeriod {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::optional<LaunchMoment> start;  // without it, the block counts as having been all zeros
  LaunchMoment end;
};

class BlockComparison {
 public:
  BlockComparison(const capture::Process& first, const capture::Process& second, const Rules& rules)
      : processes_{&first, &second}, rules_{rules} {}

  struct Result {
    bool is_comparable = true;
    bool have_like_layouts = true;
    std::optional<Difference> difference{};
  };
  // They must be of one size. An element counts only if either run changed it.
  Result compare(const std::array<BlockPeriod, 2>& blocks);

 private:
  const capture::Cursor& cursor_at(std::size_t run, std::uint64_t launch);

  std::array<const capture::Process*, 2> processes_;
  const Rules& rules_;
  std::array<std::list<capture::Cursor>, 2> cursors_;  // the last used first
};

}  // namespace reprise::diff
