#pragma once

#include <unordered_map>

#include "capture/format/records.hpp"

namespace reprise::analysis {

// The order that a program put its launches and copies in, by streams, events, graph edges and waits of the host.
// Recording runs them one at a time, so only the log shows which of them the program left concurrent.
class LoggedOrder {
 public:
  // Each call in the log, and each launch or copy after its call. Those are numbered from 0 as they are added.
  void add_call(const capture::Call& call);
  void add_work(std::uint32_t stream, const std::optional<capture::GraphPlace>& place = {});
  // The host waits until all that is in this stream has ended.
  void wait_for(std::uint32_t stream);

  // Whether `earlier` ends before `later` starts.
  bool precedes(std::uint32_t earlier, std::uint32_t later) const;
  // Whether it precedes all work that is yet to be added, since the host has waited for it.
  bool has_ended(std::uint32_t work) const;
  // Then some streams count as one.
  bool has_too_many_streams() const;
  bool may_be_concurrent() const { return lines_.size() > 1 || !nodes_.empty(); }
  // The program asked whether work had ended, and so learnt of an order that another run may not have.
  bool has_polled() const { return has_polled_; }

 private:
  // For each stream's slot, the number of the first work in it that is not known to have ended.
  using Clock = std::vector<std::uint32_t>;
  struct Line {
    std::optional<std::uint32_t> slot{};  // once it has work
    bool is_blocking = true;              // it is ordered with the legacy stream
    Clock clock{};
    std::uint32_t stored = 0;  // the last of `clocks_` that its work used
  };
  struct Point {
    std::uint32_t slot;
    std::uint32_t clock;
  };

  Line& enter(std::uint32_t stream);
  void leave(const Line& line);

  std::unordered_map<std::uint32_t, Line> lines_;
  std::unordered_map<std::uint32_t, Clock> events_;
  std::unordered_map<std::uint32_t, Clock> graphs_;
  Clock host_;
  Clock blocking_;  // all the blocking streams, the legacy one included
  Clock everything_;
  std::vector<Clock> clocks_{1};
  std::vector<Point> points_;
  std::unordered_map<std::uint32_t, capture::GraphPlace> nodes_;  // of graphs with several branches
  std::uint32_t slots_ = 0;
  bool has_polled_ = false;
};

}  // namespace reprise::analysis
