#pragma once

#include "diff/compare/difference.hpp"
#include "diff/runs/launch_pair.hpp"

namespace reprise::diff {

struct OutputComparison {
  std::vector<Difference> differences{};  // in terms of the first run
  std::string finding{};                  // a divergence that no such difference shows
  std::string problem{};                  // why something could not be compared
  bool needs_bytes = false;               // that is the remedy
  // With hashes: every chunk that differs did so before the launch, and may differ only where it did not write.
  bool may_be_leftovers = false;
  // Each difference in shared memory is one that only one run made, as is a write of the host that came at another
  // time.
  bool may_be_timing = true;
  std::array<std::map<Buffer::Key, std::uint64_t>, 2> shifts{};  // of each run's buffers, if any had moved

  // What to add to an address in a buffer that the launch changed, to get the one that it was compared with.
  std::optional<std::uint64_t> shift_of(const LaunchPair& pair, const LaunchBuffers& side, const Buffer& buffer) const;
};

// Compares what one launch wrote in two runs. Only elements that it changed in either run count: the rest may be
// another launch's doing, or never written at all.
OutputComparison compare_outputs(const LaunchPair& pair);

// Whether what differs may be only addresses, which hashes cannot tell from values and the device heap does not repeat.
bool may_be_only_pointers(const LaunchPair& pair, const std::vector<Difference>& differences);

}  // namespace reprise::diff
