#pragma once

#include <set>

#include "diff/runs/run_diff.hpp"

namespace reprise::diff {

// What differs between good runs of one process, in terms of the first run.
class NoiseProfile {
 public:
  void learn(const LaunchDiff& launch);
  bool has_good_runs() const { return has_good_runs_; }

  // Makes each difference that is no more than that stand as noise.
  void discount(LaunchDiff& launch) const;
  // For a launch that only one run has, as autotuning makes them. Each that it explains uses up some of what the good
  // runs allow.
  bool explain_absence(const LaunchDiff& launch);

 private:
  struct Level {
    double largest = 0;
    double growth = 0;
    std::uint64_t bytes = 0;
    bool has_nonfinite = false;
    std::vector<std::uint64_t> tails{};  // by the bit width of a distance in ULP, the elements that far apart or more
  };

  static bool is_within(const Level& level, const Difference& difference, bool has_equal_inputs);
  static bool has_like_elements(const Level& level, const numeric::ValueDifference& values, bool has_equal_inputs);

  bool has_good_runs_ = false;
  std::map<std::pair<std::uint64_t, Buffer::Key>, Level> levels_;  // by launch
  std::set<std::string> sources_;                                  // kernels that varied on equal inputs
  std::set<std::uint64_t> fed_by_copies_;                          // launches whose differences a copy explains
  std::map<std::string, std::uint64_t> spare_absences_;            // by kernel
};

}  // namespace reprise::diff
