#pragma once

// The part of replay's reports that is about the intervals of a forward replay.

#include "report/ci/check_report.hpp"
#include "results/replay_result.hpp"

namespace reprise::report {

// Those that were not exact.
void print_intervals(const results::ReplayResult& result);
std::string forward_headline(const results::ReplayResult& result);
std::string forward_comparisons(const results::ReplayResult& result);
// Null unless it is a forward replay.
Json intervals_json(const results::ReplayResult& result);
// Each stands under the number of its first launch.
std::vector<CheckedLaunch> checked_intervals(const results::ReplayResult& result);

}  // namespace reprise::report
