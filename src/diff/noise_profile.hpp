#pragma once

#include <set>

#include "diff/run_diff.hpp"

namespace reprise::diff {

// What differs between good runs of one process, in terms of the first run.
class NoiseProfile {
 public:
  void learn(const LaunchDiff& launch);

  // Makes each difference that is no more than that stand as noise.
  void discount(LaunchDiff& launch) const;
  // For a launch that only one run has, as autotuning makes them.
  bool explains_absence(const LaunchDiff& launch) const;

 private:
  struct Level {
    double largest = 0;
    std::uint64_t bytes = 0;
    bool has_nonfinite = false;
  };

  static bool is_within(const Level& level, const Difference& difference);

  std::map<std::pair<std::uint64_t, Buffer::Key>, Level> levels_;  // by launch
  std::set<std::string> sources_;                                  // kernels that varied on equal inputs
  std::set<std::string> unsteady_kernels_;
  std::set<std::uint64_t> unsteady_launches_;
};

}  // namespace reprise::diff
