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
    Dependencies::Origin origin;
    std::map<std::uint32_t, Hash> changes;                     // by allocation
    std::map<std::uint32_t, capture::AddressRange> not_given;  // of those
  };

  using ChunkOfResult = std::array<std::uint64_t, 3>;  // the place in the journal, the address, and the chunk's number
  using Differing = std::map<ChunkOfResult, Hash>;

  // New tensors get `leftovers` where they lie over affected memory.
  IntervalPlayer::Pass pass_over(AffectedMemory& affected, std::uint64_t leftovers);
  Differing differing_in(const ByteSet& bytes);
  Interval compare(Interval interval, std::uint64_t leftovers, const std::function<bool(Differing)>& is_excused);
  Interval compare_the_rest(const Interval& fresh);
  // Among so many from the start.
  std::optional<Traced> first_varying_launch(const Dependencies::Places& sources, std::uint64_t launches);
  std::vector<Traced> trace(const Dependencies::Places& sources, std::uint64_t launches,
                            std::optional<std::uint32_t> seed);

  const capture::Cursor& cursor_;
  GpuMemory& memory_;
  IntervalPlayer& intervals_;
  LogPlayer& player_;
  std::optional<capture::Readback> readback_;  // that is being played
  Dependencies flow_{{}};
  AffectedMemory::Origins varying_;
};

}  // namespace reprise::replay
