#pragma once

// `replay` and `diff` from start to end, as the command and the library both run them.

#include <deque>

#include "diff/runs/run_diff.hpp"
#include "library/find_damage.hpp"
#include "replay/supervisor/supervisor.hpp"

namespace reprise::library {

// Replays it. First it moves an imported launch whose addresses cannot be had, or regenerates launches from
// checkpoints.
results::ReplayResult replay_anywhere(const capture::Capture& capture, const replay::ReplayOptions& options,
                                      const replay::Progress& progress);

// A result that would pass has every stored byte of its capture checked first.
results::ReplayResult check_replay(const capture::Capture& capture, replay::ReplayOptions options, bool allow_skipped,
                                   const Progress& progress);

// Its result refers to the captures. The worker traces launches that differ, where there is a GPU.
diff::RunDiff check_diff(const capture::Capture& first, const capture::Capture& second,
                         const capture::LaunchFilter& filter, const analysis::Rules& rules,
                         const std::deque<capture::Capture>& good_runs, bool lists_all, bool allow_skipped,
                         const fs::path& worker_executable, const Progress& progress);

// For Settings. Throws an Error at a file that cannot be opened, which should not have to wait for the GPU.
std::vector<Bytes> new_code_files(const std::vector<std::string>& names);

}  // namespace reprise::library
