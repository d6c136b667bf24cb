#pragma once

#include "capture/read/selection.hpp"
#include "replay/forward/dependencies.hpp"
#include "replay/forward/finished_launches.hpp"
#include "replay/forward/log_player.hpp"
#include "replay/forward/regenerator.hpp"

namespace reprise::replay {

// In a worker: restores a checkpoint, runs the log from there, and compares outputs and the next checkpoint.
class ForwardReplayer {
 public:
  using Listener = std::function<void(const Message&)>;

  // Where the cursor must start for that job.
  static std::uint64_t start_of(const capture::Process& process, const ForwardJob& job);

  ForwardReplayer(ReplayContext& context, capture::Cursor& cursor, const ForwardJob& job,
                  const capture::Selection& selection, const analysis::Rules& rules, Listener listener);

  // Ends with a message of the kind `finished` or `restart`. Throws Damage.
  void run();

 private:
  using Interval = results::ReplayedInterval;
  using RunLaunch = std::function<bool()>;                     // false to stop
  using Follow = std::function<bool(const capture::Record&)>;  // before each is played; the same
  struct Difference {
    std::uint32_t allocation;
    std::uint64_t place;
    std::string hint;  // at a cause that lies outside the log
  };
  struct Traced {
    std::uint64_t launch;
    std::uint32_t kernel;
    std::uint64_t place;
    Hash changes;
  };

  Message replay(std::uint32_t number);
  void seek(std::uint32_t number);
  std::optional<capture::Record> read();
  // Within the interval.
  std::optional<capture::Record> next();
  void begin_pass();
  // As far as the first record that decides the interval's outcome.
  void play(Interval& interval, const RunLaunch& run_launch, const Follow& follow = {});
  void play_records(Interval& interval, const RunLaunch& run_launch, const Follow& follow);
  bool play(const capture::Readback& readback, Interval& interval);
  void compare_checkpoint(Interval& interval);
  void conclude_drifted(Interval& interval, const capture::Allocation& allocation, std::string reason);
  void conclude_equal(Interval& interval) const;
  std::string why_not_regenerated(const Message& message, std::uint64_t launch) const;
  void report_progress() const;
  void run_and_regenerate();
  bool is_to_regenerate() const { return regenerator_ && selection_.selects(cursor_.process(), cursor_.launch()); }
  void conclude_stuck(const LogPlayer::Stuck& stuck, Message& message);
  const capture::Watch* failure_watch() const;
  bool may_have_failed(const capture::Launch& launch) const;
  void note_given(const capture::Launch& launch);
  void await_room() const;

  void trace_nan(const capture::Cursor::Mark& start, Interval& interval);

  void trace_drift(const capture::Cursor::Mark& start, Interval& interval);
  bool still_holds(const capture::Allocation& allocation, const capture::Readback& input) const;
  Dependencies dependencies(const capture::Cursor::Mark& start);
  // Among so many from the start.
  std::optional<Traced> first_varying_launch(const capture::Cursor::Mark& start, const Dependencies::Places& sources,
                                             std::uint64_t launches);
  std::vector<Traced> trace(const capture::Cursor::Mark& start, const Dependencies::Places& sources,
                            std::uint64_t launches, std::optional<std::uint32_t> seed);

  GpuMemory& memory_;
  const Gpu& gpu_;
  capture::Cursor& cursor_;
  const ForwardJob& job_;
  const capture::Selection& selection_;
  const analysis::Rules& rules_;
  Listener listener_;
  LogPlayer player_;
  std::optional<Regenerator> regenerator_;

  bool is_at_end_ = false;       // of the interval
  bool ends_unchecked_ = false;  // the pass got to the end of a log that has no checkpoint there
  bool has_new_allocations_ = false;
  bool is_stuck_ = false;
  bool seeks_failure_ = false;     // the program's work failed in the interval, so a drift does not end it
  bool follows_unstored_ = false;  // the last checkpoint has only hashes
  bool has_reached_failure_ = false;
  // Why some launches may never have run in the program, and the last launch before those.
  std::optional<std::pair<std::string, std::optional<std::uint64_t>>> pending_;
  FinishedLaunches finished_;
  AllocationIds given_;  // to the pass's launches, in a process with collectives
  bool waits_for_value_ = false;
  bool has_node_inputs_ = false;
  std::optional<Difference> difference_;      // at which the last pass ended
  Dependencies::Places varying_;              // and so not compared
  std::optional<std::uint64_t> last_launch_;  // that has run in the interval
  std::optional<capture::Gap> gap_;           // the interval's first, with the error of any
  std::set<std::uint32_t> given_shared_;      // for the next launch, or for its graph
  std::optional<std::pair<std::uint32_t, std::uint64_t>> graph_launch_;
};

}  // namespace reprise::replay
