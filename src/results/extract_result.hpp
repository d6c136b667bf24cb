#pragma once

#include "reprise/launch_id.hpp"
#include "reprise/verdict.hpp"

#include <vector>

namespace reprise::results {

struct ExtractedLaunch {
  LaunchId id;
  std::string symbol;
  std::string problem{};  // why it is left out
  Verdict verdict = Verdict::skipped;
  std::uint64_t allocations = 0;
  std::uint64_t input_bytes = 0;  // in the chunks that it needs
  std::uint64_t output_bytes = 0;
  std::uint64_t live_bytes = 0;  // that the process had
  std::uint64_t experiments = 0;
  bool ran_out_of_time = false;
  bool keeps_neighbours = false;  // it does not do the same without the other tensors in its chunks
};

struct ExtractResult {
  std::vector<ExtractedLaunch> launches;
  std::uint64_t size = 0;  // of the file; 0 if none was written
};

}  // namespace reprise::results
