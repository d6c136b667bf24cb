#pragma once

#include "replay/forward/dependencies.hpp"
#include "replay/forward/interval_player.hpp"

namespace reprise::replay {

// Finds the launches that the drift of an interval starts at, by further passes over it.
class DriftSearch {
 public:
  using Interval = results::ReplayedInterval;

  DriftSearch(const capture::Cursor& cursor, GpuMemory& memory, IntervalPlayer& intervals, LogPlayer& player)
      : cursor_{cursor}, memory_{memory}, intervals_{intervals}, player_{player} {}

  // Right after the pass that drifted.
  void explain(Interval& interval);

 private:
  struct Traced {
    std::uint64_t launch;
    std::uint32_t kernel;
    std::uint64_t place;
    Hash changes;
  };

  void play(Interval& interval, std::function<bool()> run_launch);
  bool still_holds(const capture::Allocation& allocation, const capture::Readback& input) const;
  Dependencies dependencies();
  // Among so many from the start.
  std::optional<Traced> first_varying_launch(const Dependencies::Places& sources, std::uint64_t launches);
  std::vector<Traced> trace(const Dependencies::Places& sources, std::uint64_t launches,
                            std::optional<std::uint32_t> seed);

  const capture::Cursor& cursor_;
  GpuMemory& memory_;
  IntervalPlayer& intervals_;
  LogPlayer& player_;
  Dependencies::Places varying_;  // and so not compared
};

}  // namespace reprise::replay
