#include "replay/nans/nan_replay.hpp"

namespace reprise::replay {
namespace {

// Whether memory is, before this record, as it was when the program's NaN was seen.
bool is_place_of(const capture::SeenNan& seen, const capture::Record& record, std::uint64_t next_launch) {
  if (next_launch < seen.next_launch) return false;
  const auto* readback = std::get_if<capture::Readback>(&record);
  const bool is_its_copy =
      readback != nullptr && readback->output && !seen.tensors.empty() && readback->address == seen.tensors[0].address;
  using enum capture::SeenNan::Kind;
  return seen.kind == decided || (seen.kind == copied && is_its_copy) ||
         std::holds_alternative<capture::Launch>(record);
}

}  // namespace

// Searching around each launch is dear, and most NaNs show soon, so the search reaches further back by steps.
void trace_nan(const capture::SeenNan& seen, const NanReplay& replay, results::ReplayedInterval& interval) {
  IntervalPlayer& intervals = replay.intervals;
  const std::optional<capture::Gap>& gap = intervals.gap();
  const results::ReplayedInterval fresh = interval;
  const std::uint64_t end = std::min(seen.next_launch, interval.first_launch + interval.launches);
  for (std::uint64_t window = 4096;; window *= 16) {
    const std::uint64_t first = std::max(fresh.first_launch, end - std::min(end, window));
    const std::unique_ptr<NanTracer> tracer = replay.new_tracer();
    std::uint64_t next_launch = fresh.first_launch;
    bool is_there = false;
    const auto run_launch = [&] {
      next_launch = replay.cursor.launch().number + 1;
      next_launch > first ? tracer->launch() : replay.player.launch();
      return replay.report_progress(), true;
    };
    const auto follow = [&](const capture::Record& record) {
      is_there = is_place_of(seen, record, next_launch) || (intervals.is_at_end() && !gap) ||
                 (next_launch >= seen.next_launch && gap);
      // The program's memory may go before its log ends.
      if (const auto* free = std::get_if<capture::Free>(&record); free != nullptr && next_launch >= seen.next_launch)
        is_there |= tracer->is_gone(seen.tensors);
      if (!is_there && next_launch >= first) tracer->follow(record);
      return !is_there;
    };
    intervals.rewind();
    interval = fresh;
    intervals.play(interval, {.run_launch = run_launch, .follow = follow, .goes_past_drift = true});
    if (!is_there && !intervals.ends_unchecked()) {
      if (gap) interval.reason = gap->reason;
      return;
    }
    interval.nan_traces = seen.kind == capture::SeenNan::Kind::elsewhere ? tracer->traces_of_sent(seen.has_scaler)
                                                                         : tracer->traces_of(seen.tensors);
    const auto is_open = [](const results::NanTrace& trace) {
      return trace.start == results::NanTrace::Start::earlier;
    };
    const bool may_be_sent = seen.tensors.empty() && interval.nan_traces->empty();
    if (first == fresh.first_launch || (!may_be_sent && std::ranges::none_of(*interval.nan_traces, is_open))) return;
  }
}

}  // namespace reprise::replay
