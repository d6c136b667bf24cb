#pragma once

#include "replay/forward/affected_memory.hpp"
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
    std::map<std::uint32_t, Hash> changes;                     // by allocation
    std::map<std::uint32_t, capture::AddressRange> not_given;  // of those
  };

  // `run_launch` is told whether a kernel that is known to vary can affect the launch.
  void play(Interval& interval, const std::function<bool(bool is_affected)>& run_launch, bool goes_past_drift);
  bool holds_leftovers(const AffectedMemory& affected, const ByteSet& bytes);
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
  Dependencies flow_{{}};
  AffectedMemory::Kernels varying_;
};

}  // namespace reprise::replay
