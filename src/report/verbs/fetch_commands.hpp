#pragma once

#include "diff/runs/run_diff.hpp"

namespace reprise::report {

// The shell commands that record, with bytes, the first launch that hashes left unexplained, and compare it again.
// A program's arguments may hold secrets, so a report that is to be sent gets a placeholder for them.
std::vector<std::string> fetch_commands(const diff::RunDiff& result, const capture::Capture& first,
                                        const capture::Capture& second, bool is_for_sending);

}  // namespace reprise::report
