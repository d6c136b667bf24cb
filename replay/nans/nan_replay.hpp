#pragma once

#include "capture/format/seen_nan.hpp"
#include "replay/forward/interval_player.hpp"
#include "replay/nans/nan_tracer.hpp"

namespace reprise::replay {

struct NanReplay {
  const capture::Cursor& cursor;
  IntervalPlayer& intervals;
  LogPlayer& player;
  std::function<std::unique_ptr<NanTracer>()> new_tracer;
  std::function<void()> report_progress;
};

// Replays the interval that has just begun as far as that NaN, and adds its way there.
void trace_nan(const capture::SeenNan& seen, const NanReplay& replay, results::ReplayedInterval& interval);

}  // namespace reprise::replay
