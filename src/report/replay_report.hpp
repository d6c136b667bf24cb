#pragma once

#include "diff/replay_result.hpp"
#include "report/gate.hpp"

namespace reprise::report {

void print_replay(const diff::ReplayResult& result);
// `more` has further members for the object.
void print_replay_json(const diff::ReplayResult& result, const Json& more);
Gate replay_gate(const diff::ReplayResult& result);

}  // namespace reprise::report
