#pragma once

#include "diff/replay_result.hpp"

namespace reprise::report {

void print_replay(const diff::ReplayResult& result);
void print_replay_json(const diff::ReplayResult& result);

}  // namespace reprise::report
