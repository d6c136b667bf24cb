#pragma once

// What a capture does not show of a launch, so that equal results are no pass, or unequal ones no finding.

#include "diff/runs/launch_diff.hpp"
#include "diff/runs/run_changes.hpp"
#include "diff/timeline/timeline.hpp"

namespace reprise::diff {

// Why the launch may have written memory that is not recorded, or nothing.
std::string unrecorded_output(const LaunchPair& pair);

// Why it may do something else when recording does not keep it apart from the launch before or after it, or nothing.
std::string untested_overlap(const Work& ours, const Work& theirs, std::optional<bool> has_other_code);

// Whether a difference in shared memory may be only the time at which the host, or another process, wrote there.
bool may_be_written_by_others(const LaunchPair& pair, const std::array<Timeline*, 2>& runs,
                              const OutputComparison& outputs, const LaunchChanges& changes);

// Whether the launch is given that shared memory, and only through pointers to const.
bool is_only_read(const LaunchPair& pair, const Difference& difference);

}  // namespace reprise::diff
