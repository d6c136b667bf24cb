#pragma once

// Pairs the blocks that leave a region in one run with those of the other.

#include "diff/refactoring/regions.hpp"

namespace reprise::diff {

struct OutputPair {
  enum class By {
    reader,      // the same later work reads both
    other_view,  // it does, but at another offset or with other strides
    identity,    // they were one tensor before, or no other could be its counterpart
    guess,
  };
  std::array<std::uint64_t, 2> blocks;
  By by;
};

// Which blocks count, besides those that later work of both runs reads and those that are never freed.
enum class Extra {
  last_result,  // what the last launch wrote, if the program drops it
  all,          // all that outlive the region, as those do that go into the next
};

// Nothing, if any has no counterpart.
std::optional<std::vector<OutputPair>> pair_outputs(const Timelines& runs, const Regions& regions, const Region& region,
                                                    Extra extra);

}  // namespace reprise::diff
