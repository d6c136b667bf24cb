#pragma once

// Checkpoints divide a log into intervals. Each is numbered by the checkpoints before it.

#include "capture/read/selection.hpp"

namespace reprise::replay {

inline std::uint32_t interval_count(const capture::Process& process) { return process.index().checkpoints.size() + 1; }

// Also for the one after the last, which gives the end of that.
inline std::uint64_t first_launch_of(const capture::Process& process, std::uint32_t interval) {
  if (interval == interval_count(process)) return process.index().seen;
  if (interval != 0) return process.index().checkpoints.at(interval - 1).next_launch;
  return process.index().begins_late ? process.index().keyframes.at(0).next_launch : 0;
}

inline std::uint32_t interval_of(const capture::Process& process, std::uint64_t launch) {
  const auto& checkpoints = process.index().checkpoints;
  return std::ranges::upper_bound(checkpoints, launch, {}, &capture::JournalPlace::next_launch) - checkpoints.begin();
}

}  // namespace reprise::replay
