#pragma once

// What differs between two runs outside the results of their launches: copies, memsets and the order of work.

#include "diff/timeline/alignment.hpp"

namespace reprise::diff {

struct WorkDiff {
  // Only the first passes under --allow-skipped.
  enum class Level { skipped, undecided, different };

  Level level;
  std::string reason;
  std::uint32_t subject = kNone;  // the work of the first run that it is about
};
constexpr std::array<std::string_view, 3> enum_names(WorkDiff::Level /*unused*/) {
  return {"skipped", "undecided", "different"};
}

using Timelines = std::array<Timeline*, 2>;
using WorkDiffs = std::function<void(WorkDiff)>;

inline constexpr std::array<std::string_view, 2> kRunNames{"first", "second"};

// Gives copies and memsets their twins. Reports the copies from the GPU that differ in size, have none, or bring
// back other uploads. What the others write, outside a model's own tensors, matters only once it is read.
void pair_transfers(const Timelines& runs, const Alignment& alignment, const WorkDiffs& report);

// Reports work that one run puts in order and the other does not, where they share memory. Recording runs both in the
// order of the log, so their results do not show it.
void compare_order(const Timelines& runs, const std::function<bool(const Work&)>& is_selected, const WorkDiffs& report);

}  // namespace reprise::diff
