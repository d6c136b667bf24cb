#pragma once

#include "diff/runs/noise_profile.hpp"

namespace reprise::diff {

// Gives `take` each selected launch of the two processes, and `take_other` what else differs. Returns how many the
// rules ignore. Throws Damage.
std::uint64_t compare_processes(const capture::Process& first, const capture::Process& second,
                                const DiffOptions& options, NoiseProfile noise,
                                const std::function<void(LaunchDiff)>& take, const WorkDiffs& take_other,
                                const std::function<void()>& progress);

}  // namespace reprise::diff
