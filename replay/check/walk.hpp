#pragma once

#include "replay/forward/interval_player.hpp"
#include "replay/trace/experimenter.hpp"

namespace reprise::replay {

// Goes through a process's records with the GPU's memory as the program had it, whether that comes from snapshots or
// from a forward replay.
class Walk {
 public:
  struct Visitor {
    std::function<void(const capture::Record&)> follow{};  // each, once the cursor has
    // Whether the launch's memory is needed. If it is not, the launch is run only where later ones depend on that.
    std::function<bool(std::uint64_t first, std::uint64_t end)> wants{};
    // It runs the cursor's launch, unless there is a reason why that cannot be. False to stop.
    std::function<bool(const std::string& why_not)> launch{};
    std::function<bool(const ByteSet&)> is_excused{};  // if those bytes differ from the recording
  };
  struct Failure {
    LogPlayer::Stuck stuck;
    bool is_recorded;  // the program's work failed in the same way
  };
  struct End {
    bool is_at_end = false;  // of the log
    std::optional<Failure> failure{};
    std::vector<std::string> doubts{};  // where the replay is not the run that was recorded
  };

  Walk(ReplayContext& context, capture::Cursor& cursor, LogPlayer& player, Experimenter& experimenter, const Job& job);

  // From where the cursor began. It may be called again, unless a launch has failed.
  End run(const Visitor& visitor);
  // Whether the log never shows the cursor's launch to have ended.
  bool may_not_have_ended() const;

 private:
  void note_writes(const capture::Record& record);
  bool play_interval(std::uint32_t number, const Visitor& visitor, End& end);
  bool play_snapshot(const Visitor& visitor, End& end);

  GpuMemory& memory_;
  capture::Cursor& cursor_;
  LogPlayer& player_;
  Experimenter& experimenter_;
  std::uint32_t context_;
  std::uint64_t first_launch_;
  std::optional<IntervalPlayer> intervals_;
  ReplayContext& replay_context_;
  std::optional<capture::Cursor::Mark> start_;
  ByteSet for_nodes_;  // inputs that a graph's collectives write
};

}  // namespace reprise::replay
