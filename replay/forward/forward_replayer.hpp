#pragma once

#include "capture/read/selection.hpp"
#include "replay/forward/finished_launches.hpp"
#include "replay/forward/interval_player.hpp"
#include "replay/forward/regenerator.hpp"

namespace reprise::replay {

// In a worker: replays the intervals of a job, says how each ended, and regenerates the selected launches.
class ForwardReplayer {
 public:
  using Listener = std::function<void(const Message&)>;

  ForwardReplayer(ReplayContext& context, capture::Cursor& cursor, const ForwardJob& job,
                  const capture::Selection& selection, const analysis::Rules& rules, Listener listener);

  // Ends with a message of the kind `finished` or `restart`. Throws Damage.
  void run();

 private:
  using Interval = results::ReplayedInterval;

  Message replay(std::uint32_t number);
  bool read(const capture::Record& record);
  bool note_shared_input(const capture::Record& record);
  std::string why_not_regenerated(const Message& message, std::uint64_t launch) const;
  void report_progress() const;
  void run_and_regenerate();
  bool is_to_regenerate() const { return regenerator_ && selection_.selects(cursor_.process(), cursor_.launch()); }
  void conclude_stuck(const LogPlayer::Stuck& stuck, Message& message);
  const capture::Watch* failure_watch() const;
  bool may_have_failed(const capture::Launch& launch) const;
  void await_room() const;

  GpuMemory& memory_;
  const Gpu& gpu_;
  capture::Cursor& cursor_;
  const ForwardJob& job_;
  const capture::Selection& selection_;
  const analysis::Rules& rules_;
  Listener listener_;
  LogPlayer player_;
  IntervalPlayer intervals_;
  std::optional<Regenerator> regenerator_;

  bool is_stuck_ = false;
  bool seeks_failure_ = false;  // the program's work failed in the interval, so a drift does not end it
  // Why some launches may never have run in the program, and the last launch before those.
  std::optional<std::pair<std::string, std::optional<std::uint64_t>>> pending_;
  FinishedLaunches finished_;
  std::set<std::uint32_t> given_shared_;  // for the next launch, or for its graph
  std::optional<std::pair<std::uint32_t, std::uint64_t>> graph_launch_;
};

}  // namespace reprise::replay
