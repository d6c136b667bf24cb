#pragma once

#include "diff/replay_result.hpp"
#include "report/common.hpp"
#include "report/gate.hpp"

namespace reprise::report {

void print_replay(const diff::ReplayResult& result);
// `more` has further members for the object.
void print_replay_json(const diff::ReplayResult& result, const Json& more);
Gate replay_gate(const diff::ReplayResult& result);

// The parts that `bench` shares. This one gives the launches from that verdict on, and those that are undecided.
void print_findings(const diff::ReplayResult& result, Verdict mildest);
Lines replay_caveats(const diff::ReplayResult& result);
Json replay_json_head(const diff::ReplayResult& result);
Json replayed_launch_json(KernelNames& names, const diff::ReplayedLaunch& launch);

std::string relocation_text(const diff::Relocation& relocation);

}  // namespace reprise::report
