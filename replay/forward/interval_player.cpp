#include "replay/forward/interval_player.hpp"

#include "base/quantity.hpp"
#include "capture/memory/arguments.hpp"
#include "replay/forward/intervals.hpp"

namespace reprise::replay {

using Outcome = results::ReplayedInterval::Outcome;

// A keyframe follows a launch, so one for the launch before a checkpoint lies before that too.
std::uint64_t IntervalPlayer::start_of(const capture::Process& process, std::uint32_t interval) {
  return std::max<std::uint64_t>(first_launch_of(process, interval), 1) - 1;
}

IntervalPlayer::IntervalPlayer(ReplayContext& context, capture::Cursor& cursor, LogPlayer& player,
                               std::function<bool(const capture::Record&)> read)
    : memory_{context.memory}, cursor_{cursor}, player_{player}, read_{std::move(read)} {}

void IntervalPlayer::seek(std::uint32_t number) {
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

std::optional<capture::Record> IntervalPlayer::read() {
  auto record = cursor_.next_record();
  if (const auto* state = record ? std::get_if<capture::State>(&*record) : nullptr)
    follows_unstored_ = state->unstored.has_value();
  return record;
}

IntervalPlayer::Interval IntervalPlayer::begin(std::uint32_t number) {
  const capture::Process& process = cursor_.process();
  Interval interval{process.number(), number, first_launch_of(process, number)};
  interval.launches = first_launch_of(process, number + 1) - interval.first_launch;
  seek(number);
  start_ = cursor_.mark();
  begin_pass();
  return interval;
}

void IntervalPlayer::rewind() {
  cursor_.rewind(start_.value());
  begin_pass();
}

void IntervalPlayer::begin_pass() {
  is_at_end_ = waits_for_value_ = ends_unchecked_ = has_reached_failure_ = false;
  last_launch_.reset();
  gap_.reset();
  given_.clear();
  player_.start_again();
}

std::optional<capture::Record> IntervalPlayer::next() {
  auto record = is_at_end_ ? std::nullopt : read();
  const auto* state = record ? std::get_if<capture::State>(&*record) : nullptr;
  is_at_end_ = !record || (state != nullptr && state->checkpoint);
  if (!record) return record;
  has_new_allocations_ |=
      std::holds_alternative<capture::Allocation>(*record) || std::holds_alternative<capture::Free>(*record);
  if (const auto* call = std::get_if<capture::Call>(&*record))
    waits_for_value_ |=
        call->name.starts_with("cuStreamWaitValue") || (call->name.starts_with("cuStreamBatchMemOp") && !call->value);
  const bool counts = !read_ || read_(*record);
  if (const auto* gap = std::get_if<capture::Gap>(&*record); gap != nullptr && counts) {
    if (!gap_) gap_ = *gap;
    if (gap->is_failure()) std::tie(gap_->error, gap_->hang) = std::tie(gap->error, gap->hang);
  }
  if (const auto* launch = std::get_if<capture::Launch>(&*record))
    if (!gap_ && !launch->skip_reason.empty() && !launch->collective) gap_ = {launch->skip_reason};
  return record;
}

void IntervalPlayer::conclude_drifted(Interval& interval, const capture::Allocation& allocation, std::string reason) {
  std::string hint;
  if (waits_for_value_) hint += "; a stream waited for a value in memory, and the replay does not follow that order";
  if (has_node_inputs_)
    hint += "; a graph's collectives have their results read only at its end, when they may have changed";
  if (is_shared(allocation.kind)) hint += "; the host or another stream may have written there meanwhile";
  if (allocation.kind == capture::MemoryKind::graph ||
      (allocation.kind == capture::MemoryKind::pool && allocation.size > capture::kLargestReadFromPool))
    hint += "; what that allocation held when it was made is not recorded";
  difference_ = {allocation.id, cursor_.line(), std::move(hint)};
  conclude(interval, Outcome::drifted, std::move(reason));
}

void IntervalPlayer::conclude_equal(Interval& interval, const Pass& pass) const {
  // Nothing tells the host's write from one that only the recorded launch made.
  if (const auto label = player_.unexplained_write())
    return conclude(interval, Outcome::skipped,
                    *label + " differs where the replay wrote nothing; the host may have written it meanwhile");
  if (interval.equal_after != last_launch_ && !pass.is_left_out && !pass.is_excused)
    return conclude(
        interval, Outcome::skipped,
        fmt::format("after launch {} nothing went to the host, and no memory is left to compare; record with "
                    "--checkpoint-every 0",
                    last_launch_.value()));
  conclude(interval, Outcome::exact);
}

bool IntervalPlayer::compare(const capture::Readback& output, Interval& interval, const Pass& pass) {
  if (interval.outcome == Outcome::drifted) return true;
  const capture::Allocation* allocation = cursor_.memory().holding(output.address);
  const std::uint64_t span = output.pitch * (output.height - 1) + output.width;
  if (pass.is_left_out && pass.is_left_out({output.address, output.address + span})) return true;
  const std::optional<std::uint64_t> equal = player_.compare(output);
  if (!equal) {
    if (pass.is_excused && pass.is_excused(ByteSet::of_range(output.address, span))) return true;
    conclude_drifted(interval, *allocation,
                     fmt::format("what went to the host from {}{} differs", analysis::allocation_label(*allocation),
                                 last_launch_ ? fmt::format(" after launch {}", *last_launch_) : ""));
    return pass.goes_past_drift;
  }
  interval.output_bytes += *equal;
  if (*equal != 0) interval.equal_after = last_launch_;
  return true;
}

void IntervalPlayer::compare_checkpoint(Interval& interval, const Pass& pass) {
  const auto is_compared = [&](std::uint32_t id) {
    // What no other launch is given may be the collectives' own.
    return !is_shared(cursor_.memory().find(id)->kind) &&
           (!cursor_.process().index().has_collectives || given_.contains(id));
  };
  const auto is_left_out = [&](const capture::Allocation& allocation, std::uint32_t chunk) {
    const std::uint64_t start = allocation.address + capture::chunk_offset(chunk);
    return pass.is_left_out && pass.is_left_out({start, start + chunk_size(allocation, chunk)});
  };
  memory_.rescan();
  std::vector<ChunkKey> different = memory_.stale_chunks();
  std::erase_if(different, [&](ChunkKey key) {
    const capture::Allocation& allocation = *cursor_.memory().find(key.allocation);
    const auto bytes = [&] {
      return ByteSet::of_range(allocation.address + capture::chunk_offset(key.chunk),
                               chunk_size(allocation, key.chunk));
    };
    return !is_compared(key.allocation) || is_left_out(allocation, key.chunk) ||
           (pass.is_excused && pass.is_excused(bytes()));
  });
  if (!different.empty()) {
    const capture::Allocation& allocation = *cursor_.memory().find(different[0].allocation);
    return conclude_drifted(
        interval, allocation,
        fmt::format("the checkpoint differs in {}, from byte {} of {} on", counted(different.size(), "chunk"),
                    capture::chunk_offset(different[0].chunk), analysis::allocation_label(allocation)));
  }
  for (const auto& [id, entry] : memory_.held().entries()) {
    if (!is_compared(id)) continue;
    for (std::uint32_t chunk = 0; capture::chunk_offset(chunk) < entry.allocation.size; ++chunk)
      if (!is_left_out(entry.allocation, chunk)) interval.checkpoint_bytes += chunk_size(entry.allocation, chunk);
  }
  if (interval.checkpoint_bytes != 0) interval.equal_after = last_launch_;
  conclude_equal(interval, pass);
}

// Its tensors are the better guide, since a struct's padding may hold any old pointer.
void IntervalPlayer::note_given(const capture::Launch& launch) {
  const auto give = [&](std::size_t /*offset*/, std::uint64_t address) {
    if (const capture::Allocation* allocation = cursor_.memory().holding(address)) given_.insert(allocation->id);
  };
  for (const capture::Tensor& tensor : launch.tensors) give(0, tensor.address);
  if (launch.tensors.empty()) capture::each_possible_pointer(launch.arguments, give, cursor_.memory().bounds());
}

void IntervalPlayer::play(Interval& interval, const Pass& pass) {
  try {
    play_records(interval, pass);
  } catch (const Error&) {
    player_.finish();  // a launch's fault shows in whatever call comes next
    throw;
  }
  player_.finish();
}

void IntervalPlayer::play_records(Interval& interval, const Pass& pass) {
  memory_.reserve();
  memory_.rescan();  // the last pass may have stopped anywhere
  memory_.restore();
  const auto reserve = [&] {
    if (std::exchange(has_new_allocations_, false)) player_.finish(), memory_.reserve();
  };
  while (const auto record = next()) {
    if (pass.follow && !pass.follow(*record)) return;
    has_reached_failure_ = gap_ && gap_->is_failure();
    if (gap_ && interval.outcome == Outcome::drifted) return;
    if (gap_) return conclude(interval, Outcome::skipped, gap_->reason);
    if (const auto* call = std::get_if<capture::Call>(&*record); call != nullptr && is_copy(*call)) {
      reserve();
      player_.copy(*call);
    } else if (const auto* readback = std::get_if<capture::Readback>(&*record)) {
      reserve();
      has_node_inputs_ |= readback->node.has_value();
      if (!readback->output) player_.give(*readback);
      if (readback->output && !compare(*readback, interval, pass)) return;
    } else if (const auto* launch = std::get_if<capture::Launch>(&*record)) {
      last_launch_ = launch->number;
      if (cursor_.process().index().has_collectives && !launch->collective) note_given(*launch);
      reserve();
      if (!pass.run_launch()) return;
    } else if (const auto* made = std::get_if<capture::Allocation>(&*record); made != nullptr && made->physical) {
      reserve();  // while its alias is still there
    } else if (is_at_end_) {
      reserve();
      player_.finish();
      return interval.outcome == Outcome::drifted ? void() : compare_checkpoint(interval, pass);
    }
  }
  ends_unchecked_ = true;
  last_launch_ ? conclude(interval, Outcome::skipped, "the log ends with no checkpoint to compare")
               : conclude_equal(interval, pass);
}

}  // namespace reprise::replay
