#pragma once

#include "base/byte_set.hpp"
#include "replay/forward/log_player.hpp"
#include "replay/memory/reach.hpp"

namespace reprise::replay {

// Restores a checkpoint, runs the log from there, and compares outputs and the next checkpoint. Whoever uses it runs
// each launch. One interval may have several passes.
class IntervalPlayer {
 public:
  using Interval = results::ReplayedInterval;
  struct Pass {
    std::function<bool()> run_launch;                      // false to stop
    std::function<bool(const capture::Record&)> follow{};  // before each is played; the same
    // Of bytes that are not to be compared, and of bytes that differ.
    std::function<bool(capture::AddressRange)> is_left_out{};
    std::function<bool(const ByteSet&)> is_excused{};
    bool goes_past_drift = false;
  };
  // At which a pass has drifted.
  struct Difference {
    std::uint32_t allocation;
    std::uint64_t place;
    std::string hint;  // at a cause that lies outside the log
  };

  // Where the cursor must start for that interval.
  static std::uint64_t start_of(const capture::Process& process, std::uint32_t interval);

  // `read` is told of each record of an interval, in every pass, and may keep a gap from ending it by returning false.
  IntervalPlayer(ReplayContext& context, capture::Cursor& cursor, LogPlayer& player,
                 std::function<bool(const capture::Record&)> read = {});

  // It lies ahead of the cursor, or the cursor stands at its start.
  Interval begin(std::uint32_t number);
  void rewind();
  // As far as the first record that decides the interval's outcome. Throws what the player does.
  void play(Interval& interval, const Pass& pass);
  // Within the interval, without playing it.
  std::optional<capture::Record> next();

  // The checkpoint before it has only hashes.
  bool follows_unstored() const { return follows_unstored_; }
  // The rest is of the last pass.
  bool is_at_end() const { return is_at_end_; }
  bool ends_unchecked() const { return ends_unchecked_; }  // it got to the end of a log that has no checkpoint there
  bool has_reached_failure() const { return has_reached_failure_; }
  const std::optional<capture::Gap>& gap() const { return gap_; }  // the first, with the error of any
  std::optional<std::uint64_t> last_launch() const { return last_launch_; }
  const std::optional<Difference>& difference() const { return difference_; }

 private:
  void seek(std::uint32_t number);
  std::optional<capture::Record> read();
  void begin_pass();
  void play_records(Interval& interval, const Pass& pass);
  bool compare(const capture::Readback& output, Interval& interval, const Pass& pass);
  void compare_checkpoint(Interval& interval, const Pass& pass);
  void conclude_drifted(Interval& interval, const capture::Allocation& allocation, std::string reason);
  void conclude_equal(Interval& interval, const Pass& pass) const;
  void note_given(const capture::Launch& launch);

  GpuMemory& memory_;
  capture::Cursor& cursor_;
  LogPlayer& player_;
  std::function<bool(const capture::Record&)> read_;
  std::optional<capture::Cursor::Mark> start_;

  bool is_at_end_ = false;
  bool ends_unchecked_ = false;
  bool has_new_allocations_ = false;
  bool follows_unstored_ = false;
  bool has_reached_failure_ = false;
  AllocationIds given_;  // to the pass's launches, in a process with collectives
  bool waits_for_value_ = false;
  bool has_node_inputs_ = false;
  std::optional<Difference> difference_;
  std::optional<std::uint64_t> last_launch_;
  std::optional<capture::Gap> gap_;
};

inline void conclude(results::ReplayedInterval& interval, results::ReplayedInterval::Outcome outcome,
                     std::string reason = {}) {
  interval.outcome = outcome;
  interval.reason = std::move(reason);
}

}  // namespace reprise::replay
