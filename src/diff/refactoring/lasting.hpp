#pragma once

#include "diff/runs/run_diff.hpp"

namespace reprise::diff {

// Finds the first difference that lasts. One does not if its tensors are freed, and all the launches that were given
// them meanwhile passed, or made only differences that do not last either.
class LastingDifferences {
 public:
  explicit LastingDifferences(const Timeline& first) : timeline_{first} {}

  // For each launch of the first run that was compared, by its place in the timeline.
  void add(std::uint32_t work, const LaunchDiff& launch);
  // Its number.
  std::optional<std::uint64_t> first() const;

 private:
  enum class Fate : std::uint8_t { unknown, passed, different };

  const Timeline& timeline_;
  std::vector<Fate> fates_ = std::vector<Fate>(timeline_.blocks.empty() ? 0 : timeline_.work.size());
};

}  // namespace reprise::diff
