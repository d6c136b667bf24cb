// ForwardReplayer: the search for the origin of a NaN.

#include "replay/forward/forward_replayer.hpp"
#include "replay/nans/nan_tracer.hpp"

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
void ForwardReplayer::trace_nan(const capture::Cursor::Mark& start, Interval& interval) {
  const capture::SeenNan& seen = job_.nan.value();
  const Interval fresh = interval;
  const std::uint64_t end = std::min(seen.next_launch, interval.first_launch + interval.launches);
  for (std::uint64_t window = 4096;; window *= 16) {
    const std::uint64_t first = std::max(fresh.first_launch, end - std::min(end, window));
    NanTracer tracer{gpu_, memory_.scanner().kernels(), player_, cursor_, selection_, rules_};
    std::uint64_t next_launch = fresh.first_launch;
    bool is_there = false;
    const auto run_launch = [&] {
      next_launch = cursor_.launch().number + 1;
      next_launch > first ? tracer.launch() : player_.launch();
      return report_progress(), true;
    };
    const auto follow = [&](const capture::Record& record) {
      is_there =
          is_place_of(seen, record, next_launch) || (is_at_end_ && !gap_) || (next_launch >= seen.next_launch && gap_);
      // The program's memory may go before its log ends.
      if (const auto* free = std::get_if<capture::Free>(&record); free != nullptr && next_launch >= seen.next_launch)
        is_there |= tracer.is_gone(seen.tensors);
      if (!is_there && next_launch >= first) tracer.follow(record);
      return !is_there;
    };
    cursor_.rewind(start);
    interval = fresh;
    play(interval, run_launch, follow);
    if (!is_there && !ends_unchecked_) {
      if (gap_) interval.reason = gap_->reason;
      return;
    }
    interval.nan_traces = seen.kind == capture::SeenNan::Kind::elsewhere ? tracer.traces_of_sent(seen.has_scaler)
                                                                         : tracer.traces_of(seen.tensors);
    const auto is_open = [](const results::NanTrace& trace) {
      return trace.start == results::NanTrace::Start::earlier;
    };
    const bool may_be_sent = seen.tensors.empty() && interval.nan_traces->empty();
    if (first == fresh.first_launch || (!may_be_sent && std::ranges::none_of(*interval.nan_traces, is_open))) return;
  }
}

}  // namespace reprise::replay
