#pragma once

#include "diff/difference.hpp"
#include "diff/launch_pair.hpp"

namespace reprise::diff {

struct OutputComparison {
  std::vector<Difference> differences{};  // in terms of the first run
  std::string finding{};                  // a divergence that no such difference shows
  std::string problem{};                  // why something could not be compared
  bool needs_bytes = false;               // that is the remedy
};

// Compares what one launch wrote in two runs. Only elements that it changed in either run count: the rest may be
// another launch's doing, or never written at all.
OutputComparison compare_outputs(const LaunchPair& pair);

// Whether hashes that differ may do so only because memory holds pointers, and the runs have other addresses.
bool may_be_only_pointers(const LaunchPair& pair, const std::vector<Difference>& differences);

}  // namespace reprise::diff
