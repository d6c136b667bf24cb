#pragma once

// Lines up the launches of two processes, although some were added, removed or renamed, or streams and threads took
// turns in another order.

#include <unordered_set>

#include "diff/timeline/timeline.hpp"

namespace reprise::diff {

class Alignment {
 public:
  // Places in the two timelines.
  struct Step {
    std::uint32_t first = kNone;
    std::uint32_t second = kNone;
    bool is_past_end = false;  // it has only one launch, and the other run has no more in that lane
  };

  // Gives all work its lane, and launches their names and twins.
  Alignment(Timeline& first, Timeline& second);

  // In the order of the first run.
  const std::vector<Step>& steps() const { return steps_; }
  bool has_several_lanes() const { return has_several_lanes_; }
  // Runs that selected other launches are lined up by number.
  bool is_by_number() const { return is_by_number_; }
  bool turns_differ() const { return turns_differ_; }
  // Whether other threads' work may be in the lane, in either run.
  bool is_guessed(std::uint32_t lane) const { return lane == kNone || is_guessed_[lane]; }
  // Whether either launch may be the counterpart of one that another thread made in the other run.
  bool is_ambiguous(const Work& ours, const Work& theirs) const;

 private:
  void name_kernels();
  void tell_builds_apart();
  void tell_modules_apart();
  std::size_t assign_lanes();
  void line_up(std::size_t lanes);

  std::array<Timeline*, 2> runs_;
  std::vector<Step> steps_;
  std::vector<bool> is_guessed_;                                // for each lane
  std::unordered_set<std::uint32_t> of_several_threads_;        // the names of kernels
  std::array<std::unordered_set<std::uint64_t>, 2> requested_;  // in each run: those kernels, with shapes and numbers
  bool is_by_number_;
  bool has_several_lanes_ = false;
  bool turns_differ_ = false;
};

}  // namespace reprise::diff
