#pragma once

// Makes a launch's part of a golden, and compares a launch with it.

#include "check/accesses.hpp"
#include "describe/text.hpp"
#include "diff/compare/difference.hpp"
#include "golden/golden.hpp"

namespace reprise::golden {

// `traced` has the bytes that the launch wrote, where it could be traced. Otherwise only those that it changed are
// known, which depend on what the memory held before.
// `room` is lessened by the bytes taken. Throws an Error once there is none.
GoldenLaunch golden_of(const analysis::LaunchBuffers& buffers, const checking::Accesses* traced, std::uint64_t& room);

// What is beyond the tolerance, in words. Without a trace, a store that changes nothing is not seen, nor is its
// absence.
describe::Lines compare_outputs(const GoldenLaunch& golden, const analysis::LaunchBuffers& buffers,
                                const checking::Accesses* traced);

}  // namespace reprise::golden
