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
  // Past this many, launches are only counted, so that memory does not grow with the runs.
  static constexpr std::size_t kMostListed = 20'000;

  std::array<std::uint64_t, 3> counts{};  // by outcome
  std::vector<LaunchDiff> others;         // different or skipped, in order, and always with the first divergence
  // What else keeps the runs from being called equal, such as a capture that ends early.
  std::vector<std::string> doubts;
  std::optional<std::string> damage;

  std::uint64_t count(Outcome outcome) const { return counts.at(static_cast<std::size_t>(outcome)); }
  std::uint64_t total() const { return counts[0] + counts[1] + counts[2]; }
  std::uint64_t unlisted() const { return total() - count(Outcome::equal) - others.size(); }
  const LaunchDiff* first_divergence() const;
  ExitStatus exit_status(bool allow_skipped) const;
};

// Pairs processes and launches by their numbers. `progress` is called for each launch of the first run.
RunDiff compare_runs(const capture::Capture& first, const capture::Capture& second, const capture::Selection& selection,
                     const std::function<void()>& progress);

}  // namespace reprise::diff
