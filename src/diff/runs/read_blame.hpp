#pragma once

// Tells a cause from an effect by the bytes that a launch really read.

#include "diff/runs/blame.hpp"
#include "diff/runs/run_diff.hpp"
#include "diff/timeline/timeline.hpp"

namespace reprise::diff {

// Tracing takes a GPU and seconds to start, so it is done once, for the first launches whose results differ.
class ReadBlame {
 public:
  ReadBlame(const Timelines& runs, const ExactAccesses& exact_accesses)
      : runs_{runs}, exact_accesses_{exact_accesses} {}

  // `index` is that of the launch in the first timeline. Nothing if its reads are not known, or cannot all be compared.
  std::optional<Blame> find(std::uint32_t index, const LaunchPair& pair, const LastWriters& first,
                            const LastWriters& second);

 private:
  void trace_from(std::uint32_t index);

  const Timelines& runs_;
  const ExactAccesses& exact_accesses_;
  bool has_traced_ = false;
  std::array<std::map<std::uint64_t, ReadsAndWrites>, 2> accesses_;  // of each run, by launch
};

}  // namespace reprise::diff
