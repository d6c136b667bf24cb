#pragma once

#include "diff/runs/run_diff.hpp"
#include "report/ci/check_report.hpp"

namespace reprise::report {

// `fetch` is what fetch_commands() gives, and `more` has further members for the object.
void print_diff(const diff::RunDiff& result, const Lines& fetch, bool in_detail = false);
void print_diff_json(const diff::RunDiff& result, const Lines& fetch, const Json& more);
CheckReport diff_check(const diff::RunDiff& result, const Lines& fetch);

}  // namespace reprise::report
