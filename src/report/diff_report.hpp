#pragma once

#include "diff/run_diff.hpp"
#include "report/gate.hpp"

namespace reprise::report {

// `fetch` is what fetch_commands() gives, and `more` has further members for the object.
void print_diff(const diff::RunDiff& result, const Lines& fetch);
void print_diff_json(const diff::RunDiff& result, const Lines& fetch, const Json& more);
Gate diff_gate(const diff::RunDiff& result, const Lines& fetch);

}  // namespace reprise::report
