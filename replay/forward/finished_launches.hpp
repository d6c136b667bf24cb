#pragma once

#include "capture/format/records.hpp"

namespace reprise::replay {

// The launches that a log shows to have ended well: their own thread has waited for them, and got no error.
class FinishedLaunches {
 public:
  void follow(const capture::Record& record) {
    if (const auto* launch = std::get_if<capture::Launch>(&record))
      lanes_[lane_of(*launch)].queued = launch->number + 1;
    const auto* call = std::get_if<capture::Call>(&record);
    if (call == nullptr || call->result != 0) return;
    const bool is_of_all = call->name.starts_with("cuCtxSynchronize");
    if (!is_of_all && !call->name.starts_with("cuStreamSynchronize")) return;
    for (auto& [key, lane] : lanes_)
      if (key.first == call->thread && (is_of_all || key.second == call->stream)) lane.finished = lane.queued;
  }

  bool contains(const capture::Launch& launch) const {
    const auto lane = lanes_.find(lane_of(launch));
    return lane != lanes_.end() && launch.number < lane->second.finished;
  }

 private:
  using Key = std::pair<std::optional<std::uint32_t>, std::uint32_t>;  // a thread, and a stream
  struct Lane {
    std::uint64_t queued = 0;
    std::uint64_t finished = 0;
  };

  static Key lane_of(const capture::Launch& launch) { return {launch.thread, launch.stream}; }

  std::map<Key, Lane> lanes_;
};

}  // namespace reprise::replay
