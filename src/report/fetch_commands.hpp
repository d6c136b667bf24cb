#pragma once

#include "diff/run_diff.hpp"

namespace reprise::report {

// The shell commands that record, with bytes, the first launch that hashes left unexplained, and compare it again.
std::vector<std::string> fetch_commands(const diff::RunDiff& result, const capture::Capture& first,
                                        const capture::Capture& second);

}  // namespace reprise::report
