#pragma once

// Shrinks launches to a capture in one file, and accepts new results into such a file.

#include "replay/supervisor/supervisor.hpp"
#include "results/extract_result.hpp"

namespace reprise::replay {

struct ExtractOptions {
  ReplayOptions replay;
  fs::path destination;
  bool each_kernel = false;
  std::uint64_t max_size = UINT64_MAX;
  std::chrono::milliseconds budget{};  // for the experiments of all launches together
};

// Writes nothing unless some launch is kept, and every one that is replays from the new file as it did from the
// capture.
results::ExtractResult extract(const capture::Capture& capture, const ExtractOptions& options,
                               const Progress& progress);

// Replaces the file with one that has the results of `replayed` in place of each mismatch, once a replay with the same
// options has passed on that. Returns how many there were.
std::uint64_t accept_results(const capture::Capture& file, const results::ReplayResult& replayed,
                             ReplayOptions options);

}  // namespace reprise::replay
