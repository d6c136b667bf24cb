#pragma once

// Follows what was written, in each run, to the copies that read it. A launch that reads the wrong bytes shows that in
// its own result. A copy to the host has none in a capture, so there the runs must agree on what lies where.

#include "diff/runs/launch_diff.hpp"
#include "diff/timeline/work_diff.hpp"

namespace reprise::diff {

class DataFlow {
 public:
  // Transfers must have their twins. Without `judges_transfers`, it reports only what launches wrote.
  DataFlow(const Timelines& runs, bool judges_transfers);

  // For each launch that was compared.
  void add(Alignment::Step step, const LaunchPair& pair, const OutputComparison& outputs);
  // These blocks of the two runs agree, whatever wrote them.
  void accept(std::span<const std::array<std::uint64_t, 2>> blocks) { accepted_.insert(blocks.begin(), blocks.end()); }
  void finish(const WorkDiffs& report);

  // How a write differs between the runs.
  enum class Flaw { none, place, absence, size, value };
  struct Write {
    std::uint32_t work = 0;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t shift = 0;  // to its address in the other run
    std::uint32_t allocation = 0;
    Flaw flaw = Flaw::none;
    bool host_sees = false;    // without a copy
    bool leaves_equal = true;  // the bytes between its ends are then known to be the same in both runs
  };

 private:
  void add_transfer(std::size_t run, std::uint32_t place);
  bool reads_accepted(std::uint32_t copy) const;
  void follow(std::size_t run, const WorkDiffs& report) const;

  Timelines runs_;
  bool judges_transfers_;
  std::array<std::vector<Write>, 2> writes_;
  std::array<std::vector<bool>, 2> is_compared_;  // for each launch
  // The allocations where the runs differ in some way, so that all writes to them count.
  std::array<std::unordered_set<std::uint32_t>, 2> watched_;
  std::map<std::uint64_t, std::uint32_t> unexplained_moves_;  // by shift, the first launch that wrote there
  std::unordered_set<std::uint64_t> read_shifts_;
  std::set<std::array<std::uint64_t, 2>> accepted_;
};

}  // namespace reprise::diff
