#pragma once

// What a region's result makes of each launch in it.

#include "diff/refactoring/refactorings.hpp"
#include "diff/runs/run_diff.hpp"

namespace reprise::diff {

// Whether it has one launch in each run. Those can be compared as any others, if their kernels are alike.
bool is_one_for_one(const Timelines& runs, const Region& changed);
// Whether only the tensors differ.
bool has_same_kernels(const Timelines& runs, const Region& changed);

// The last launch that had the tensor that differs stands for the region, with that of the other run as its twin.
void judge_in_region(const Timelines& runs, const RegionResult& result, Alignment::Step step, bool is_writer,
                     LaunchDiff& launch);

}  // namespace reprise::diff
