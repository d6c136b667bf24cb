#include "replay/forward/forward_replayer.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "replay/forward/drift_search.hpp"
#include "replay/nans/nan_replay.hpp"
#include "replay/worker/replayer.hpp"

namespace reprise::replay {

using Outcome = results::ReplayedInterval::Outcome;

namespace {

std::optional<std::chrono::milliseconds> timeout_of(const ForwardJob& job) {
  return job.timeout_ms ? std::optional{std::chrono::milliseconds{*job.timeout_ms}} : std::nullopt;
}

}  // namespace

ForwardReplayer::ForwardReplayer(ReplayContext& context, capture::Cursor& cursor, const ForwardJob& job,
                                 const capture::Selection& selection, const analysis::Rules& rules, Listener listener)
    : memory_{context.memory},
      gpu_{context.gpu},
      cursor_{cursor},
      job_{job},
      selection_{selection},
      rules_{rules},
      listener_{std::move(listener)},
      player_{context, timeout_of(job)},
      intervals_{context, cursor, player_, std::bind_front(&ForwardReplayer::read, this)} {
  if (!job.regenerate_into.empty()) regenerator_.emplace(cursor, memory_, job);
}

// Before it takes any, since the recorded program or its other ranks may still need theirs.
void ForwardReplayer::await_room() const {
  const capture::Process& process = cursor_.process();
  std::uint64_t needed = 0;
  for (const auto [start, end] : process.index().footprint) needed += end - start;
  std::size_t free = 0;
  std::size_t total = 0;
  // The footprint counts memory that was never live together, so a GPU that is nearly empty will do too.
  const auto has_room = [&] {
    return gpu_.device.cuMemGetInfo_v2(&free, &total) == CUDA_SUCCESS &&
           free >= std::min<std::uint64_t>(needed, total / 10 * 9);
  };
  if (!poll_until(std::chrono::milliseconds{job_.room_patience_ms.value()}, has_room))
    fail("the GPU has {} free, and the replay may need {}", format_size(free), format_size(needed));
}

void ForwardReplayer::run() {
  if (job_.room_patience_ms) await_room();
  for (const std::uint32_t number : job_.intervals) {
    listener_(replay(number));
    // One worker writes all of a process's part.
    if (is_stuck_ && !regenerator_ && number != job_.intervals.back()) return listener_({Message::Kind::restart});
  }
  if (regenerator_) regenerator_->finish();
  listener_({Message::Kind::finished});
}

// Other streams went on past a readback that is pending, and the watch tells which of their launches can have failed.
bool ForwardReplayer::read(const capture::Record& record) {
  if (seeks_failure_) finished_.follow(record);
  if (std::holds_alternative<capture::Launch>(record) && is_to_regenerate()) regenerator_->add_launch();
  const auto* gap = std::get_if<capture::Gap>(&record);
  if (gap == nullptr || !gap->pending || failure_watch() == nullptr) return true;
  if (!intervals_.gap() && !pending_) pending_ = {gap->reason, intervals_.last_launch()};
  return false;
}

bool ForwardReplayer::note_shared_input(const capture::Record& record) {
  const auto* input = std::get_if<capture::Readback>(&record);
  const capture::Allocation* given =
      input != nullptr && !input->output ? cursor_.memory().holding(input->address) : nullptr;
  if (given == nullptr || !is_shared(given->kind)) return true;
  if (std::exchange(graph_launch_, std::nullopt)) given_shared_.clear();
  given_shared_.insert(given->id);
  return true;
}

void ForwardReplayer::report_progress() const {
  constexpr std::uint64_t kLaunchesPerMessage = 256;
  if (const std::uint64_t number = cursor_.launch().number; number % kLaunchesPerMessage == 0)
    listener_({.kind = Message::Kind::progress, .reached = number});
}

void ForwardReplayer::run_and_regenerate() {
  const capture::Launch& launch = cursor_.launch();
  const auto graph_launch =
      launch.graph ? std::optional{std::pair{launch.graph->graph, launch.graph->launch}} : std::nullopt;
  if (const auto last = std::exchange(graph_launch_, graph_launch); last && last != graph_launch) given_shared_.clear();
  const bool is_selected = is_to_regenerate() && !launch.collective;
  if (is_selected) player_.finish(), regenerator_->before_launch(given_shared_);
  player_.launch();
  if (is_selected) player_.finish(), regenerator_->after_launch();
  if (!launch.graph) given_shared_.clear();
  report_progress();
}

const capture::Watch* ForwardReplayer::failure_watch() const {
  const std::optional<capture::Watch>& watch = job_.watch ? job_.watch : cursor_.process().index().watch;
  return seeks_failure_ && watch && watch->caught && is_finding(*watch->caught) ? &*watch : nullptr;
}

// A launch may fail only here, as when it waits for the host.
bool ForwardReplayer::may_have_failed(const capture::Launch& launch) const {
  const auto holds = [&](const auto& suspect) { return launch.number - suspect[0] < suspect[1]; };
  const capture::Watch* watch = failure_watch();
  return !finished_.contains(launch) && (watch == nullptr || std::ranges::any_of(watch->suspects, holds));
}

void ForwardReplayer::conclude_stuck(const LogPlayer::Stuck& stuck, Message& message) {
  Interval& interval = message.interval.value();
  const auto& [launch, fault] = stuck;
  const std::optional<capture::Gap>& gap = intervals_.gap();
  const bool has_drifted = interval.outcome == Outcome::drifted;
  const std::string drift = interval.reason;
  const std::string before = has_drifted ? drift + (seeks_failure_ ? "; after that, " : "; in a further replay, ") : "";
  const std::string how =
      fault ? error_name(gpu_.device, *fault) : "still running after " + format_duration(timeout_of(job_).value());
  const std::string what = fmt::format("{}launch {} {} {}", before, launch.number, fault ? "fails with" : "was", how);
  if (!fault && !(gap && gap->hang && may_have_failed(launch)))
    return conclude(interval, has_drifted ? Outcome::drifted : Outcome::skipped,
                    what + "; it may wait for the host or for another launch, or else raise --timeout");
  if (fault && (!gap || gap->error != *fault || !may_have_failed(launch)))
    return conclude(interval, Outcome::drifted, what + ", which the recording does not show");

  conclude(interval, fault ? Outcome::fault : Outcome::hang,
           what + (fault ? ", as the program did" : ", as in the program"));
  message.launch = skipped(cursor_.process(), launch, "launch: " + how);
  message.launch->verdict = fault ? Verdict::fault : Verdict::hang;
  message.launch->phase = results::Phase::launch;
  message.launch->replays = 1;
  if (!regenerator_) return;
  capture::Catch caught{fault ? capture::Event::fault : capture::Event::hang,
                        {fault ? "the GPU gave " + how : "it was " + how}};
  const bool follows_pending = pending_ && pending_->second < launch.number;
  if (has_drifted || follows_pending)
    caught.details.push_back(
        fmt::format("its inputs are a replay's, which fails the same way, and may not be the program's: {}",
                    has_drifted ? drift : pending_->first));
  if (job_.watch || has_drifted) regenerator_->note_failure(launch.number, caught);
}

std::string ForwardReplayer::why_not_regenerated(const Message& message, std::uint64_t launch) const {
  const Interval& interval = message.interval.value();
  if (interval.outcome == Outcome::exact || (job_.last_launch && interval.reason.empty())) return {};
  if (job_.goes_past_drift && interval.outcome == Outcome::drifted) return {};
  const std::string head = "forward replay cannot show that its memory is the recorded one: ";
  // The log of a program that was killed ends with no checkpoint, but what it had read by then has been compared.
  if (!interval.has_failed())
    return interval.outcome == Outcome::skipped && intervals_.ends_unchecked() && launch <= interval.equal_after
               ? ""
               : head + interval.reason;
  const std::uint64_t failed = message.launch.value().number;
  if (launch >= failed || (launch <= interval.equal_after && (!pending_ || launch <= pending_->second))) return {};
  return head + fmt::format("nothing can be compared between it and the failure of launch {}", failed);
}

Message ForwardReplayer::replay(std::uint32_t number) {
  Message message{Message::Kind::interval};
  Interval& interval = message.interval.emplace(intervals_.begin(number));
  pending_.reset();
  finished_ = {};
  seeks_failure_ = cursor_.process().index().failed_interval == number;
  const bool goes_past_drift = seeks_failure_ || job_.goes_past_drift;
  std::optional<LogPlayer::Stuck> stuck;
  try {
    if (is_stuck_) fail("a launch of an earlier interval failed or never ended; select launches of one interval");
    if (intervals_.follows_unstored() && interval.launches != 0)
      fail("these launches came as the program was exiting, after the last checkpoint that was stored");
    if (intervals_.follows_unstored()) {
      conclude(interval, Outcome::exact);
    } else if (job_.nan) {
      const auto new_tracer = [&] {
        return std::make_unique<NanTracer>(gpu_, memory_.scanner().kernels(), player_, cursor_, selection_, rules_);
      };
      trace_nan(*job_.nan, {cursor_, intervals_, player_, new_tracer, [&] { report_progress(); }}, interval);
    } else {
      intervals_.play(interval,
                      {.run_launch = [&] { return run_and_regenerate(), cursor_.launch().number != job_.last_launch; },
                       .follow = std::bind_front(&ForwardReplayer::note_shared_input, this),
                       .goes_past_drift = goes_past_drift});
    }
    if (interval.outcome == Outcome::drifted && !regenerator_ && !seeks_failure_ && !job_.nan)
      DriftSearch{cursor_, memory_, intervals_, player_}.explain(interval);
  } catch (const LogPlayer::Stuck& how) {
    is_stuck_ = true;
    stuck = how;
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
  while (intervals_.next()) continue;
  const std::optional<capture::Gap>& gap = intervals_.gap();
  if (gap) interval.gap = gap->reason;
  if (stuck) {
    conclude_stuck(*stuck, message);
  } else if (gap && gap->is_failure() && !job_.goes_past_drift) {
    interval.outlived_failure = intervals_.has_reached_failure();
    interval.reason += fmt::format("; the program's {} {}",
                                   gap->error ? error_name(gpu_.device, static_cast<CUresult>(*gap->error)) : "hang",
                                   intervals_.has_reached_failure() ? "did not come again" : "was not reached");
  }
  if (std::optional caught = job_.caught) {
    if (interval.outcome == Outcome::drifted)
      caught->details.push_back("its inputs are a replay's, and may not be the program's: " + interval.reason);
    regenerator_.value().note_failure(job_.last_launch.value(), *caught);
  }
  if (regenerator_) regenerator_->commit([&](std::uint64_t launch) { return why_not_regenerated(message, launch); });
  return message;
}

}  // namespace reprise::replay
