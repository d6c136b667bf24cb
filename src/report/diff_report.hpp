#pragma once

#include "diff/run_diff.hpp"

namespace reprise::report {

void print_diff(const diff::RunDiff& result);
void print_diff_json(const diff::RunDiff& result);

}  // namespace reprise::report
