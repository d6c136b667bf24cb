#pragma once

#include "report/ci/check_report.hpp"
#include "report/text.hpp"
#include "results/replay_result.hpp"

namespace reprise::report {

void print_replay(const results::ReplayResult& result);
// `more` has further members for the object.
void print_replay_json(const results::ReplayResult& result, const Json& more);
CheckReport replay_check(const results::ReplayResult& result);

// The parts that `bench` shares. This one gives the launches from that verdict on, and those that are undecided.
void print_findings(const results::ReplayResult& result, Verdict mildest);
Lines replay_caveats(const results::ReplayResult& result);
Json replay_json_head(const results::ReplayResult& result);
Json replayed_launch_json(KernelNames& names, const results::ReplayedLaunch& launch);

std::string relocation_text(const results::Relocation& relocation);

}  // namespace reprise::report
