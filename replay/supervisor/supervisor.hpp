#pragma once

#include <chrono>
#include <functional>

#include "capture/read/capture.hpp"
#include "options/record_options.hpp"
#include "replay/supervisor/plan.hpp"
#include "replay/supervisor/protocol.hpp"

namespace reprise::replay {

struct ReplayOptions {
  std::vector<std::string> ranges;
  capture::LaunchFilter filter;
  Settings settings;
  Shard shard;
  std::uint32_t device = 0;
  std::optional<std::chrono::milliseconds> timeout = options::kDefaultTimeout;
  fs::path worker_executable;
  std::vector<std::string> tool{};  // to run the workers under
};

using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

// Replays in worker processes.
// Throws an Error when nothing can be replayed, as without a GPU.
results::ReplayResult replay_capture(const capture::Capture& capture, const ReplayOptions& options,
                                     const Progress& progress);

}  // namespace reprise::replay
