#pragma once

#include "capture/selection.hpp"
#include "diff/launch_diff.hpp"
#include "reprise/launch_id.hpp"
#include "reprise/verdict.hpp"

namespace reprise::diff {

struct LaunchDiff {
  LaunchId id;
  std::string symbol;
  LaunchComparison comparison;
};

struct RunDiff {
  std::uint64_t equal = 0;
  std::vector<LaunchDiff> others;  // different or skipped, in order
  // What else keeps the runs from being called equal, such as a capture that ends early.
  std::vector<std::string> doubts;
  std::optional<std::string> damage;

  std::uint64_t count(Outcome outcome) const;
  const LaunchDiff* first_divergence() const;
  ExitStatus exit_status(bool allow_skipped) const;
};

// Pairs processes and launches by their numbers. `progress` is called for each launch of the first run.
RunDiff compare_runs(const capture::Capture& first, const capture::Capture& second, const capture::Selection& selection,
                     const std::function<void()>& progress);

}  // namespace reprise::diff
