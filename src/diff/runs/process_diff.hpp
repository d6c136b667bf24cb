#pragma once

#include "diff/runs/noise_profile.hpp"

namespace reprise::diff {

struct ProcessSummary {
  std::uint64_t ignored = 0;                   // launches that the rules left out
  std::optional<std::uint64_t> first_lasting;  // the launch, if the runs have the tensors to tell
};

// Gives `take` each selected launch of the two processes, and `take_other` what else differs. Throws Damage.
ProcessSummary compare_processes(const capture::Process& first, const capture::Process& second,
                                 const DiffOptions& options, NoiseProfile noise,
                                 const std::function<void(LaunchDiff)>& take, const WorkDiffs& take_other,
                                 const std::function<void()>& progress);

}  // namespace reprise::diff
