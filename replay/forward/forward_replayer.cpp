#include "replay/forward/forward_replayer.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "capture/memory/arguments.hpp"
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
                                 const capture::Selection& selection, const analysis::Rules& rules, Listener listener)
    : memory_{context.memory},
      gpu_{context.gpu},
      cursor_{cursor},
      job_{job},
      selection_{selection},
      rules_{rules},
      listener_{std::move(listener)},
      player_{context, timeout_of(job)} {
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

void ForwardReplayer::seek(std::uint32_t number) {
  const capture::Process& process = cursor_.process();
  const capture::Index& index = process.index();
  if (number == 0 && !index.begins_late) return;
  const std::uint64_t offset = (number == 0 ? index.keyframes.at(0) : index.checkpoints.at(number - 1)).offset;
  for (bool has_line = offset != 0; !has_line || cursor_.line() != offset; has_line = true) {
    if (!read())
      fail<capture::Damage>("{} lacks a checkpoint that its seal lists; copy or record the capture again",
                            process.files().journal().string());
  }
}

std::optional<capture::Record> ForwardReplayer::read() {
  auto record = cursor_.next_record();
  if (const auto* state = record ? std::get_if<capture::State>(&*record) : nullptr)
    follows_unstored_ = state->unstored.has_value();
  return record;
}

std::optional<capture::Record> ForwardReplayer::next() {
  auto record = is_at_end_ ? std::nullopt : read();
  const auto* state = record ? std::get_if<capture::State>(&*record) : nullptr;
  is_at_end_ = !record || (state != nullptr && state->checkpoint);
  if (!record) return record;
  has_new_allocations_ |=
      std::holds_alternative<capture::Allocation>(*record) || std::holds_alternative<capture::Free>(*record);
  if (const auto* call = std::get_if<capture::Call>(&*record))
    waits_for_value_ |=
        call->name.starts_with("cuStreamWaitValue") || (call->name.starts_with("cuStreamBatchMemOp") && !call->value);
  if (seeks_failure_) finished_.follow(*record);
  // Other streams went on, and the watch tells which of their launches can be the one.
  if (const auto* gap = std::get_if<capture::Gap>(&*record);
      gap != nullptr && gap->pending && failure_watch() != nullptr) {
    if (!gap_ && !pending_) pending_ = {gap->reason, last_launch_};
  } else if (gap != nullptr) {
    if (!gap_) gap_ = *gap;
    if (gap->is_failure()) std::tie(gap_->error, gap_->hang) = std::tie(gap->error, gap->hang);
  }
  if (const auto* launch = std::get_if<capture::Launch>(&*record)) {
    if (!gap_ && !launch->skip_reason.empty() && !launch->collective) gap_ = {launch->skip_reason};
    if (is_to_regenerate()) regenerator_->add_launch();
  }
  return record;
}

void ForwardReplayer::begin_pass() {
  is_at_end_ = waits_for_value_ = ends_unchecked_ = false;
  last_launch_.reset();
  gap_.reset();
  given_.clear();
  has_reached_failure_ = false;
  pending_.reset();
  finished_ = {};
  player_.start_again();
}

void ForwardReplayer::conclude_drifted(Interval& interval, const capture::Allocation& allocation, std::string reason) {
  std::string hint;
  if (waits_for_value_) hint += "; a stream waited for a value in memory, and the replay does not follow that order";
  if (has_node_inputs_)
    hint += "; a graph's collectives have their results read only at its end, when they may have changed";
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
    has_node_inputs_ |= readback.node.has_value();
    if (const capture::Allocation& given = *cursor_.memory().holding(readback.address); is_shared(given.kind)) {
      if (std::exchange(graph_launch_, std::nullopt)) given_shared_.clear();
      given_shared_.insert(given.id);
    }
    return true;
  }
  if (interval.outcome == Outcome::drifted) return true;
  const capture::Allocation* allocation = cursor_.memory().holding(readback.address);
  if (allocation != nullptr && varies_at(varying_, allocation->id, cursor_.line())) return true;
  const std::optional<std::uint64_t> equal = player_.compare(readback);
  if (!equal) {
    conclude_drifted(interval, *allocation,
                     fmt::format("what went to the host from {}{} differs", analysis::allocation_label(*allocation),
                                 last_launch_ ? fmt::format(" after launch {}", *last_launch_) : ""));
    return seeks_failure_ || job_.goes_past_drift;
  }
  interval.output_bytes += *equal;
  if (*equal != 0) interval.equal_after = last_launch_;
  return true;
}

void ForwardReplayer::compare_checkpoint(Interval& interval) {
  const auto is_compared = [&](std::uint32_t id) {
    // What no other launch is given may be the collectives' own.
    return !is_shared(cursor_.memory().find(id)->kind) && !varying_.contains(id) &&
           (!cursor_.process().index().has_collectives || given_.contains(id));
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

// Its tensors are the better guide, since a struct's padding may hold any old pointer.
void ForwardReplayer::note_given(const capture::Launch& launch) {
  const auto give = [&](std::size_t /*offset*/, std::uint64_t address) {
    if (const capture::Allocation* allocation = cursor_.memory().holding(address)) given_.insert(allocation->id);
  };
  for (const capture::Tensor& tensor : launch.tensors) give(0, tensor.address);
  if (launch.tensors.empty()) capture::each_possible_pointer(launch.arguments, give, cursor_.memory().bounds());
}

void ForwardReplayer::play(Interval& interval, const RunLaunch& run_launch, const Follow& follow) {
  try {
    play_records(interval, run_launch, follow);
  } catch (const Error&) {
    player_.finish();  // a launch's fault shows in whatever call comes next
    throw;
  }
  player_.finish();
}

void ForwardReplayer::play_records(Interval& interval, const RunLaunch& run_launch, const Follow& follow) {
  begin_pass();
  memory_.reserve();
  memory_.rescan();  // the last pass may have stopped anywhere
  memory_.restore();
  const auto reserve = [&] {
    if (std::exchange(has_new_allocations_, false)) player_.finish(), memory_.reserve();
  };
  while (const auto record = next()) {
    if (follow && !follow(*record)) return;
    has_reached_failure_ = gap_ && gap_->is_failure();
    if (gap_ && interval.outcome == Outcome::drifted) return;
    if (gap_) return conclude(interval, Outcome::skipped, gap_->reason);
    if (const auto* call = std::get_if<capture::Call>(&*record); call != nullptr && is_copy(*call)) {
      reserve();
      player_.copy(*call);
    } else if (const auto* readback = std::get_if<capture::Readback>(&*record)) {
      reserve();
      if (!play(*readback, interval)) return;
    } else if (const auto* launch = std::get_if<capture::Launch>(&*record)) {
      last_launch_ = launch->number;
      if (cursor_.process().index().has_collectives && !launch->collective) note_given(*launch);
      reserve();
      if (!run_launch()) return;
    } else if (const auto* made = std::get_if<capture::Allocation>(&*record); made != nullptr && made->physical) {
      reserve();  // while its alias is still there
    } else if (is_at_end_) {
      reserve();
      player_.finish();
      return interval.outcome == Outcome::drifted ? void() : compare_checkpoint(interval);
    }
  }
  ends_unchecked_ = true;
  last_launch_ ? conclude(interval, Outcome::skipped, "the log ends with no checkpoint to compare")
               : conclude_equal(interval);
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
  const bool has_drifted = interval.outcome == Outcome::drifted;
  const std::string drift = interval.reason;
  const std::string before = has_drifted ? drift + (seeks_failure_ ? "; after that, " : "; in a further replay, ") : "";
  const std::string how =
      fault ? error_name(gpu_.device, *fault) : "still running after " + format_duration(timeout_of(job_).value());
  const std::string what = fmt::format("{}launch {} {} {}", before, launch.number, fault ? "fails with" : "was", how);
  if (!fault && !(gap_ && gap_->hang && may_have_failed(launch)))
    return conclude(interval, has_drifted ? Outcome::drifted : Outcome::skipped,
                    what + "; it may wait for the host or for another launch, or else raise --timeout");
  if (fault && (!gap_ || gap_->error != *fault || !may_have_failed(launch)))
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
    return interval.outcome == Outcome::skipped && ends_unchecked_ && launch <= interval.equal_after
               ? ""
               : head + interval.reason;
  const std::uint64_t failed = message.launch.value().number;
  if (launch >= failed || (launch <= interval.equal_after && (!pending_ || launch <= pending_->second))) return {};
  return head + fmt::format("nothing can be compared between it and the failure of launch {}", failed);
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
  seeks_failure_ = process.index().failed_interval == number;
  std::optional<LogPlayer::Stuck> stuck;
  try {
    if (is_stuck_) fail("a launch of an earlier interval failed or never ended; select launches of one interval");
    if (follows_unstored_ && interval.launches != 0)
      fail("these launches came as the program was exiting, after the last checkpoint that was stored");
    if (follows_unstored_) {
      conclude(interval, Outcome::exact);
    } else if (job_.nan) {
      trace_nan(start, interval);
    } else {
      play(interval, [&] { return run_and_regenerate(), cursor_.launch().number != job_.last_launch; });
    }
    if (interval.outcome == Outcome::drifted && !regenerator_ && !seeks_failure_ && !job_.nan)
      trace_drift(start, interval);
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
  while (next()) continue;
  if (gap_) interval.gap = gap_->reason;
  if (stuck) {
    conclude_stuck(*stuck, message);
  } else if (gap_ && gap_->is_failure() && !job_.goes_past_drift) {
    interval.outlived_failure = has_reached_failure_;
    interval.reason += fmt::format("; the program's {} {}",
                                   gap_->error ? error_name(gpu_.device, static_cast<CUresult>(*gap_->error)) : "hang",
                                   has_reached_failure_ ? "did not come again" : "was not reached");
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
