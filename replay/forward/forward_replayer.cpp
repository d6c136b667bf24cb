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

void ForwardReplayer::restore() {
  memory_.reserve();
  memory_.restore();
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
  const std::optional<std::uint64_t> equal = player_.compare(readback);
  if (!equal) {
    conclude(interval, Outcome::drifted,
             fmt::format("what went to the host from {}{} differs",
                         analysis::allocation_label(*cursor_.memory().holding(readback.address)),
                         last_launch_ ? fmt::format(" after launch {}", *last_launch_) : ""));
    return false;
  }
  interval.output_bytes += *equal;
  if (*equal != 0) interval.equal_after = last_launch_;
  return true;
}

void ForwardReplayer::compare_checkpoint(Interval& interval) {
  memory_.rescan();
  std::vector<ChunkKey> different = memory_.stale_chunks();
  std::erase_if(different, [&](ChunkKey key) { return is_shared(cursor_.memory().find(key.allocation)->kind); });
  if (!different.empty())
    return conclude(interval, Outcome::drifted,
                    fmt::format("the checkpoint differs in {}, from byte {} of {} on",
                                counted(different.size(), "chunk"), capture::chunk_offset(different[0].chunk),
                                analysis::allocation_label(*cursor_.memory().find(different[0].allocation))));
  for (const auto& [id, entry] : memory_.held().entries())
    if (!is_shared(entry.allocation.kind)) interval.checkpoint_bytes += entry.allocation.size;
  interval.equal_after = last_launch_;
  conclude(interval, Outcome::exact);
}

void ForwardReplayer::play(Interval& interval, const RunLaunch& run_launch) {
  is_at_end_ = false;
  last_launch_.reset();
  gap_.reset();
  restore();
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
    } else if (is_at_end_) {
      reserve();
      return compare_checkpoint(interval);
    }
  }
  last_launch_ ? conclude(interval, Outcome::skipped, "the log ends with no checkpoint to compare")
               : conclude(interval, Outcome::exact);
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
  if (!fault)
    return conclude(interval, Outcome::skipped,
                    fmt::format("launch {} was still running after {}; it may wait for the host or for another launch, "
                                "or else raise --timeout",
                                launch.number, format_duration(timeout_of(job_).value())));
  const std::string error = error_name(gpu_.device, *fault);
  if (!gap_ || gap_->error != *fault)
    return conclude(interval, Outcome::drifted,
                    fmt::format("launch {} fails with {}, which the recording does not show", launch.number, error));
  conclude(interval, Outcome::fault, fmt::format("launch {} fails with {}, as the program did", launch.number, error));
  message.launch = skipped(cursor_.process(), launch, "launch: " + error);
  message.launch->verdict = Verdict::fault;
  message.launch->phase = results::Phase::launch;
  message.launch->replays = 1;
}

// What each of the first launches changed, and the operations since the launch before it.
std::vector<Hash> ForwardReplayer::trace(const capture::Cursor::Mark& start, std::uint64_t launches,
                                         std::optional<std::uint32_t> seed) {
  cursor_.rewind(start);
  std::vector<Hash> changes;
  Interval unused;
  play(unused, [&] {
    player_.launch(seed);
    changes.push_back(memory_.rescan());
    return changes.size() < launches;
  });
  return changes;
}

// Counted from the start. A scan after each launch is dear, and the first is often early, so the search widens by
// steps.
std::optional<std::uint64_t> ForwardReplayer::first_varying_launch(const capture::Cursor::Mark& start,
                                                                   std::uint64_t launches) {
  constexpr std::uint32_t kOtherRuns = 4;
  for (std::uint64_t tried = 0; tried < launches;) {
    tried = std::min(launches, std::max<std::uint64_t>(1024, 8 * tried));
    std::vector<Hash> common = trace(start, tried, {});
    std::optional<std::uint64_t> first;
    for (std::uint32_t run = 0; run < kOtherRuns && !common.empty(); ++run) {
      const std::vector<Hash> other = trace(start, common.size(), run % 2 == 1 ? std::optional{run} : std::nullopt);
      const auto [ours, theirs] = std::ranges::mismatch(common, other);
      if (ours == common.end() || theirs == other.end()) continue;
      first = ours - common.begin();
      common.resize(*first);
    }
    if (first) return first;
  }
  return std::nullopt;
}

Message ForwardReplayer::replay(std::uint32_t number) {
  const capture::Process& process = cursor_.process();
  Message message{Message::Kind::interval};
  Interval& interval = message.interval.emplace(Interval{process.number(), number, first_launch_of(process, number)});
  interval.launches = first_launch_of(process, number + 1) - interval.first_launch;
  seek(number);
  const capture::Cursor::Mark start = cursor_.mark();
  is_at_end_ = false;
  gap_.reset();
  std::optional<std::pair<capture::Launch, std::optional<CUresult>>> stuck;
  try {
    if (is_stuck_) fail("a launch of an earlier interval failed or never ended; select launches of one interval");
    play(interval, [&] { return run_and_regenerate(), cursor_.launch().number != job_.last_launch; });
    if (interval.outcome == Outcome::drifted && !regenerator_ && last_launch_)
      if (const auto varying = first_varying_launch(start, *last_launch_ + 1 - interval.first_launch))
        interval.varying_launch = interval.first_launch + *varying;
  } catch (const LogPlayer::Stuck& how) {
    is_stuck_ = true;
    stuck = {cursor_.launch(), how.fault};
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    is_stuck_ = is_stuck_ || gpu_.has_failed();
    if (interval.outcome != Outcome::drifted) conclude(interval, Outcome::skipped, error.what());
  }
  while (next()) continue;
  if (gap_) interval.gap = gap_->reason;
  if (stuck && interval.outcome != Outcome::drifted) conclude_stuck(stuck->first, stuck->second, message);
  const bool is_as_recorded = interval.outcome == Outcome::exact || interval.outcome == Outcome::fault;
  if (regenerator_)
    regenerator_->commit(is_as_recorded || (job_.last_launch && interval.reason.empty())
                             ? ""
                             : "forward replay cannot show that its memory is the recorded one: " + interval.reason);
  return message;
}

}  // namespace reprise::replay
