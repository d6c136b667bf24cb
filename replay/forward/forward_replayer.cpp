#include "replay/forward/forward_replayer.hpp"

#include "base/quantity.hpp"
#include "replay/forward/intervals.hpp"
#include "replay/worker/replayer.hpp"

namespace reprise::replay {
namespace {

using Outcome = results::ReplayedInterval::Outcome;

void conclude(results::ReplayedInterval& interval, Outcome outcome, std::string reason = {}) {
  interval.outcome = outcome;
  interval.reason = std::move(reason);
}

std::optional<std::chrono::milliseconds> timeout_of(const ForwardJob& job) {
  return job.timeout_ms ? std::optional{std::chrono::milliseconds{*job.timeout_ms}} : std::nullopt;
}

}  // namespace

// A keyframe follows a launch, so one for the launch before a checkpoint lies before that too.
std::uint64_t ForwardReplayer::start_of(const capture::Process& process, const ForwardJob& job) {
  return job.intervals.empty() ? 0 : std::max<std::uint64_t>(first_launch_of(process, job.intervals[0]), 1) - 1;
}

ForwardReplayer::ForwardReplayer(ReplayContext& context, capture::Cursor& cursor, const ForwardJob& job,
                                 const capture::Selection& selection, Listener listener)
    : memory_{context.memory},
      gpu_{context.gpu},
      cursor_{cursor},
      job_{job},
      selection_{selection},
      listener_{std::move(listener)},
      player_{context, timeout_of(job)} {
  if (!job.regenerate_into.empty()) regenerator_.emplace(cursor, memory_, text_of(job.regenerate_into));
}

void ForwardReplayer::run() {
  for (const std::uint32_t number : job_.intervals) {
    listener_(replay(number));
    // One worker writes all of a process's part.
    if (is_stuck_ && !regenerator_ && number != job_.intervals.back()) return listener_({Message::Kind::restart});
  }
  if (regenerator_) regenerator_->finish();
  listener_({Message::Kind::finished});
}

void ForwardReplayer::seek(std::uint32_t number) {
  const capture::Process& process = cursor_.process();
  while (number != 0 && cursor_.line() != process.index().checkpoints.at(number - 1).offset)
    if (!cursor_.next_record())
      fail<capture::Damage>("{} lacks a checkpoint that its seal lists; copy or record the capture again",
                            process.files().journal().string());
}

std::optional<capture::Record> ForwardReplayer::next() {
  auto record = is_at_end_ ? std::nullopt : cursor_.next_record();
  const auto* state = record ? std::get_if<capture::State>(&*record) : nullptr;
  is_at_end_ = !record || (state != nullptr && state->checkpoint);
  if (!record) return record;
  has_new_allocations_ |=
      std::holds_alternative<capture::Allocation>(*record) || std::holds_alternative<capture::Free>(*record);
  if (const auto* call = std::get_if<capture::Call>(&*record))
    waits_for_value_ |=
        call->name.starts_with("cuStreamWaitValue") || (call->name.starts_with("cuStreamBatchMemOp") && !call->value);
  if (const auto* gap = std::get_if<capture::Gap>(&*record)) {
    if (!gap_) gap_ = *gap;
    if (gap->error) gap_->error = gap->error;
  }
  if (const auto* launch = std::get_if<capture::Launch>(&*record)) {
    if (!gap_ && !launch->skip_reason.empty()) gap_ = {launch->skip_reason};
    if (is_to_regenerate()) regenerator_->add_launch();
  }
  return record;
}

void ForwardReplayer::begin_pass() {
  is_at_end_ = waits_for_value_ = false;
  last_launch_.reset();
  gap_.reset();
  player_.forget_writes();
}

void ForwardReplayer::conclude_drifted(Interval& interval, const capture::Allocation& allocation, std::string reason) {
  std::string hint;
  if (waits_for_value_) hint += "; a stream waited for a value in memory, and the replay does not follow that order";
  if (is_shared(allocation.kind)) hint += "; the host or another stream may have written there meanwhile";
  if (allocation.kind == capture::MemoryKind::pool && allocation.size > capture::kLargestReadFromPool)
    hint += "; what that allocation held when it was made is not recorded";
  difference_ = {allocation.id, cursor_.line(), std::move(hint)};
  conclude(interval, Outcome::drifted, std::move(reason));
}

void ForwardReplayer::conclude_equal(Interval& interval) const {
  // Nothing tells the host's write from one that only the recorded launch made.
  if (const auto label = player_.unexplained_write())
    return conclude(interval, Outcome::skipped,
                    *label + " differs where the replay wrote nothing; the host may have written it meanwhile");
  if (interval.equal_after != last_launch_ && varying_.empty())
    return conclude(
        interval, Outcome::skipped,
        fmt::format("after launch {} nothing went to the host, and no memory is left to compare; record with "
                    "--checkpoint-every 0",
                    last_launch_.value()));
  conclude(interval, Outcome::exact);
}

bool ForwardReplayer::play(const capture::Readback& readback, Interval& interval) {
  if (!readback.output) {
    player_.give(readback);
    if (const capture::Allocation& given = *cursor_.memory().holding(readback.address); is_shared(given.kind)) {
      if (std::exchange(graph_launch_, std::nullopt)) given_shared_.clear();
      given_shared_.insert(given.id);
    }
    return true;
  }
  const capture::Allocation* allocation = cursor_.memory().holding(readback.address);
  if (allocation != nullptr && varies_at(varying_, allocation->id, cursor_.line())) return true;
  const std::optional<std::uint64_t> equal = player_.compare(readback);
  if (!equal) {
    conclude_drifted(interval, *allocation,
                     fmt::format("what went to the host from {}{} differs", analysis::allocation_label(*allocation),
                                 last_launch_ ? fmt::format(" after launch {}", *last_launch_) : ""));
    return false;
  }
  interval.output_bytes += *equal;
  if (*equal != 0) interval.equal_after = last_launch_;
  return true;
}

void ForwardReplayer::compare_checkpoint(Interval& interval) {
  const auto is_compared = [&](std::uint32_t id) {
    return !is_shared(cursor_.memory().find(id)->kind) && !varying_.contains(id);
  };
  memory_.rescan();
  std::vector<ChunkKey> different = memory_.stale_chunks();
  std::erase_if(different, [&](ChunkKey key) { return !is_compared(key.allocation); });
  if (!different.empty()) {
    const capture::Allocation& allocation = *cursor_.memory().find(different[0].allocation);
    return conclude_drifted(
        interval, allocation,
        fmt::format("the checkpoint differs in {}, from byte {} of {} on", counted(different.size(), "chunk"),
                    capture::chunk_offset(different[0].chunk), analysis::allocation_label(allocation)));
  }
  for (const auto& [id, entry] : memory_.held().entries())
    if (is_compared(id)) interval.checkpoint_bytes += entry.allocation.size;
  if (interval.checkpoint_bytes != 0) interval.equal_after = last_launch_;
  conclude_equal(interval);
}

void ForwardReplayer::play(Interval& interval, const RunLaunch& run_launch) {
  begin_pass();
  memory_.reserve();
  memory_.rescan();  // the last pass may have stopped anywhere
  memory_.restore();
  const auto reserve = [&] {
    if (std::exchange(has_new_allocations_, false)) memory_.reserve();
  };
  while (const auto record = next()) {
    if (gap_) return conclude(interval, Outcome::skipped, gap_->reason);
    if (const auto* call = std::get_if<capture::Call>(&*record); call != nullptr && is_copy(*call)) {
      reserve();
      player_.copy(*call);
    } else if (const auto* readback = std::get_if<capture::Readback>(&*record)) {
      reserve();
      if (!play(*readback, interval)) return;
    } else if (const auto* launch = std::get_if<capture::Launch>(&*record)) {
      last_launch_ = launch->number;
      reserve();
      if (!run_launch()) return;
    } else if (const auto* made = std::get_if<capture::Allocation>(&*record); made != nullptr && made->physical) {
      reserve();  // while its alias is still there
    } else if (is_at_end_) {
      reserve();
      return compare_checkpoint(interval);
    }
  }
  last_launch_ ? conclude(interval, Outcome::skipped, "the log ends with no checkpoint to compare")
               : conclude_equal(interval);
}

void ForwardReplayer::run_and_regenerate() {
  constexpr std::uint64_t kLaunchesPerMessage = 256;
  const capture::Launch& launch = cursor_.launch();
  const auto graph_launch =
      launch.graph ? std::optional{std::pair{launch.graph->graph, launch.graph->launch}} : std::nullopt;
  if (const auto last = std::exchange(graph_launch_, graph_launch); last && last != graph_launch) given_shared_.clear();
  const bool is_selected = is_to_regenerate();
  if (is_selected) regenerator_->before_launch(given_shared_);
  player_.launch();
  if (is_selected) regenerator_->after_launch();
  if (!launch.graph) given_shared_.clear();
  if (launch.number % kLaunchesPerMessage == 0) listener_({.kind = Message::Kind::progress, .reached = launch.number});
}

void ForwardReplayer::conclude_stuck(const capture::Launch& launch, std::optional<CUresult> fault,
                                     Message& message) const {
  Interval& interval = message.interval.value();
  const bool has_drifted = interval.outcome == Outcome::drifted;
  const std::string before = has_drifted ? interval.reason + "; in a further replay, " : "";
  if (!fault)
    return conclude(
        interval, has_drifted ? Outcome::drifted : Outcome::skipped,
        fmt::format("{}launch {} was still running after {}; it may wait for the host or for another launch, "
                    "or else raise --timeout",
                    before, launch.number, format_duration(timeout_of(job_).value())));
  const std::string error = error_name(gpu_.device, *fault);
  if (!gap_ || gap_->error != *fault)
    return conclude(
        interval, Outcome::drifted,
        fmt::format("{}launch {} fails with {}, which the recording does not show", before, launch.number, error));
  conclude(interval, Outcome::fault,
           fmt::format("{}launch {} fails with {}, as the program did", before, launch.number, error));
  message.launch = skipped(cursor_.process(), launch, "launch: " + error);
  message.launch->verdict = Verdict::fault;
  message.launch->phase = results::Phase::launch;
  message.launch->replays = 1;
}

std::string ForwardReplayer::why_not_regenerated(const Message& message, std::uint64_t launch) const {
  const Interval& interval = message.interval.value();
  if (interval.outcome == Outcome::exact || (job_.last_launch && interval.reason.empty())) return {};
  const std::string head = "forward replay cannot show that its memory is the recorded one: ";
  if (interval.outcome != Outcome::fault) return head + interval.reason;
  const std::uint64_t failed = message.launch.value().number;
  if (launch >= failed || launch <= interval.equal_after) return {};
  return head + fmt::format("nothing can be compared between it and the fault of launch {}", failed);
}

Message ForwardReplayer::replay(std::uint32_t number) {
  const capture::Process& process = cursor_.process();
  Message message{Message::Kind::interval};
  Interval& interval = message.interval.emplace(Interval{process.number(), number, first_launch_of(process, number)});
  interval.launches = first_launch_of(process, number + 1) - interval.first_launch;
  seek(number);
  const capture::Cursor::Mark start = cursor_.mark();
  begin_pass();
  varying_.clear();
  std::optional<std::pair<capture::Launch, std::optional<CUresult>>> stuck;
  try {
    if (is_stuck_) fail("a launch of an earlier interval failed or never ended; select launches of one interval");
    play(interval, [&] { return run_and_regenerate(), cursor_.launch().number != job_.last_launch; });
    if (interval.outcome == Outcome::drifted && !regenerator_) trace_drift(start, interval);
  } catch (const LogPlayer::Stuck& how) {
    is_stuck_ = true;
    stuck = {cursor_.launch(), how.fault};
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    is_stuck_ = is_stuck_ || gpu_.has_failed();
    if (interval.outcome == Outcome::drifted) {
      interval.reason += fmt::format("; the search for its cause failed: {}", error.what());
    } else {
      conclude(interval, Outcome::skipped, error.what());
    }
  }
  while (next()) continue;
  if (gap_) interval.gap = gap_->reason;
  if (stuck) {
    conclude_stuck(stuck->first, stuck->second, message);
  } else if (gap_ && gap_->error) {
    interval.reason += fmt::format("; the program's {} did not come again",
                                   error_name(gpu_.device, static_cast<CUresult>(*gap_->error)));
  }
  if (regenerator_) regenerator_->commit([&](std::uint64_t launch) { return why_not_regenerated(message, launch); });
  return message;
}

}  // namespace reprise::replay
