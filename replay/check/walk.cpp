#include "replay/check/walk.hpp"

#include "replay/forward/finished_launches.hpp"
#include "replay/forward/intervals.hpp"
#include "replay/verdict/skip_reasons.hpp"

namespace reprise::replay {

Walk::Walk(ReplayContext& context, capture::Cursor& cursor, LogPlayer& player, Experimenter& experimenter,
           const Job& job)
    : memory_{context.memory},
      cursor_{cursor},
      player_{player},
      experimenter_{experimenter},
      context_{job.context},
      first_launch_{job.first_launch},
      replay_context_{context} {}

bool Walk::may_not_have_ended() const {
  const capture::Process& process = cursor_.process();
  return intervals_ ? interval_of(process, cursor_.launch().number) + 1 == interval_count(process)
                    : has_failed(cursor_.launch());
}

void Walk::note_writes(const capture::Record& record) {
  if (const auto* call = std::get_if<capture::Call>(&record); call != nullptr && is_copy(*call))
    experimenter_.touch(ByteSet::of_range(call->address.value(), call->size.value()));
  if (const auto* made = std::get_if<capture::Allocation>(&record))
    experimenter_.touch(ByteSet::of_range(made->address, made->size));
  if (const auto* input = std::get_if<capture::Readback>(&record); input != nullptr && !input->output) {
    const ByteSet bytes = ByteSet::of_range(input->address, input->pitch * (input->height - 1) + input->width);
    input->node ? void(for_nodes_ |= bytes) : experimenter_.touch(bytes);
  }
}

bool Walk::play_interval(std::uint32_t number, const Visitor& visitor, End& end) {
  using Outcome = results::ReplayedInterval::Outcome;
  IntervalPlayer& intervals = intervals_.value();
  results::ReplayedInterval interval = intervals.begin(number);
  bool goes_on = true;
  bool owes_launch = false;  // one has been followed, and not yet run
  FinishedLaunches finished;
  const auto follow = [&](const capture::Record& record) {
    note_writes(record);
    finished.follow(record);
    if (visitor.follow) visitor.follow(record);
    owes_launch = std::holds_alternative<capture::Launch>(record);
    return true;
  };
  const auto run_launch = [&] {
    const capture::Launch& launch = cursor_.launch();
    if (launch.collective) player_.launch(), experimenter_.touch(for_nodes_);
    const bool is_whole_graph = !launch.nodes.empty();
    if (is_whole_graph) player_.launch();
    // It then runs as well on what the host has written.
    if (is_whole_graph || (!launch.collective && player_.try_released())) experimenter_.touch_all();
    goes_on = visitor.launch(launch.collective ? launch.skip_reason
                             : is_whole_graph  ? reason_for_whole_graph(launch)
                                               : "");
    owes_launch = false;
    return goes_on;
  };

  std::string why_not = intervals.follows_unstored() ? "it came as the program was exiting" : "";
  std::optional<LogPlayer::Stuck> stuck;
  const bool is_played =
      why_not.empty() && visitor.wants(interval.first_launch, interval.first_launch + interval.launches);
  try {
    if (is_played)
      experimenter_.touch_all(), intervals.play(interval, {run_launch, follow, {}, visitor.is_excused, true});
  } catch (const LogPlayer::Stuck& how) {
    stuck = how;
    why_not = "an earlier launch had failed";
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    why_not = error.what();
  }
  if (interval.outcome == Outcome::drifted)
    end.doubts.push_back(fmt::format("what the program did after the replay had drifted from it: {}", interval.reason));
  if (!goes_on) return false;

  const auto skip_launch = [&] {
    const auto& gap = intervals.gap();
    return visitor.launch(!why_not.empty() ? why_not : gap ? gap->reason : "it was not replayed");
  };
  const bool has_outlived = is_played && !stuck && intervals.has_reached_failure();
  if (owes_launch && !stuck) goes_on = skip_launch();
  while (const auto record = goes_on ? intervals.next() : std::nullopt)
    if (follow(*record), owes_launch) goes_on = skip_launch();
  const std::optional<capture::Gap>& gap = intervals.gap();
  if (has_outlived) end.doubts.push_back(fmt::format("why {}, since that did not come again", gap.value().reason));
  if (!stuck) return goes_on;
  const bool has_no_end = number + 1 == interval_count(cursor_.process()) && !(gap && gap->error);
  end.failure = {*stuck,
                 !finished.contains(stuck->launch) && (stuck->fault ? gap && gap->error == *stuck->fault : has_no_end)};
  return false;
}

bool Walk::play_snapshot(const Visitor& visitor, End& end) {
  const capture::Launch& launch = cursor_.launch();
  if (launch.context != context_ || !visitor.wants(launch.number, launch.number + 1))
    return visitor.launch("it was not replayed");
  if (const auto reason = reason_not_to_run(cursor_.process(), launch)) return visitor.launch(*reason);
  const auto bytes_at = [&](ChunkKey key) {
    const capture::Allocation& allocation = *cursor_.memory().find(key.allocation);
    return ByteSet::of_range(allocation.address + capture::chunk_offset(key.chunk), chunk_size(allocation, key.chunk));
  };
  try {
    memory_.reserve();
    ByteSet restored;
    for (const ChunkKey key : memory_.stale_chunks()) restored.add(bytes_at(key).first(), bytes_at(key).size());
    for (const std::uint32_t id : cursor_.before().reached)
      if (const capture::Allocation* reached = cursor_.memory().find(id)) restored.add(reached->address, reached->size);
    experimenter_.touch(restored);
    memory_.restore();
    const bool goes_on = visitor.launch({});
    player_.finish();
    std::vector<ChunkKey> different = memory_.compare();
    std::erase_if(different, [&](ChunkKey key) { return !visitor.is_excused || visitor.is_excused(bytes_at(key)); });
    if (has_failed(launch))
      end.doubts.push_back(fmt::format("why launch {} failed, since that did not come again", launch.number));
    if (launch.after && !different.empty() && end.doubts.empty())
      end.doubts.push_back(
          fmt::format("what launch {} did in the program, since its replay gives another result", launch.number));
    return goes_on;
  } catch (const LogPlayer::Stuck& stuck) {
    return end.failure = {stuck, !launch.after}, false;
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    experimenter_.touch_all();
    return visitor.launch(error.what());
  }
}

Walk::End Walk::run(const Visitor& visitor) {
  if (start_) cursor_.rewind(*start_), experimenter_.touch_all();
  if (!start_) start_ = cursor_.mark();
  const capture::Process& process = cursor_.process();
  End end;
  if (process.info().state == capture::StateLevel::checkpoint) {
    intervals_.emplace(replay_context_, cursor_, player_);
    std::uint32_t number = first_launch_ == 0 ? 0 : interval_of(process, first_launch_);
    while (number < interval_count(process) && play_interval(number, visitor, end)) ++number;
    end.is_at_end = number == interval_count(process);
    return end;
  }
  while (const auto record = cursor_.next_record()) {
    if (std::holds_alternative<capture::Allocation>(*record)) note_writes(*record);
    if (visitor.follow) visitor.follow(*record);
    if (std::holds_alternative<capture::Launch>(*record) && !play_snapshot(visitor, end)) return end;
  }
  end.is_at_end = true;
  return end;
}

}  // namespace reprise::replay
