#pragma once

// What `check` and `why` print.

#include "report/ci/check_report.hpp"
#include "results/check_result.hpp"

namespace reprise::report {

// "kernels.py:13   tl.store(scores + i, x)", and "in block 2, thread 76".
Lines access_lines(const results::ThreadAccess& access);
// The members "source", "block_index", "thread_index" and "address".
Json access_json(const std::optional<results::ThreadAccess>& access);

void print_findings(const results::CheckResult& result);
void print_findings_json(const results::CheckResult& result, const Json& more);
CheckReport findings_check(const results::CheckResult& result);

void print_chain(const results::Chain& chain);
void print_chain_json(const results::Chain& chain);

}  // namespace reprise::report
