#pragma once

#include "record/journal/journal.hpp"

namespace reprise::interpose {

// A launch on its way to the driver and to the journal.
class LaunchEntry {
 public:
  // Without `marks`, its progress is not followed.
  LaunchEntry(Journal& journal, StreamProgress* marks, const Stream& stream, LaunchDetails described, LaunchMark mark)
      : details{std::move(described)}, journal_{journal}, marks_{marks}, stream_{stream}, mark_{mark} {
    if (marks_ != nullptr) ++marks_->unlogged;
  }
  LaunchEntry(LaunchEntry&&) = delete;
  ~LaunchEntry() {
    if (marks_ != nullptr) --marks_->unlogged;
  }

  CUresult run(DriverCall& call) {
    if (marks_ == nullptr) return call.run();
    const auto if_stuck = [this] {
      if (!std::exchange(is_logged_, true)) journal_.add_launch(details.record, pending, mark_, nodes);
    };
    return marks_->run(stream_, pending.drainer != nullptr, call, mark_, if_stuck);
  }

  // Whether the GPU began it, even if its call gave an error.
  bool was_made(DriverCall& call) const { return call.run() == CUDA_SUCCESS || mark_.is_running(); }

  void log() {
    if (!std::exchange(is_logged_, true))
      next_launch = journal_.add_launch(std::move(details.record), std::move(pending), mark_, std::move(nodes));
  }

  LaunchDetails details;
  std::uint64_t next_launch = 0;  // once it is logged
  PendingSnapshots pending;
  std::shared_ptr<const capture::GraphLog> nodes;  // of a graph that runs whole, in a log of checkpoints

 private:
  Journal& journal_;
  StreamProgress* marks_;
  const Stream& stream_;
  LaunchMark mark_;
  bool is_logged_ = false;
};

}  // namespace reprise::interpose
