#pragma once

// A store that new code drops goes unseen wherever the old bytes happen to be right. So both codes are run on an output
// that is filled with a pattern.

#include "diff/compare/difference.hpp"
#include "replay/memory/gpu_memory.hpp"

namespace reprise::replay {

struct Output {
  analysis::Buffer buffer;
  std::uint64_t start;  // within it, where the launch may begin to store
};

// What the launch changed, then what its arguments, tables of pointers and module's variables let it store to.
std::vector<Output> possible_outputs(const analysis::LaunchBuffers& buffers);

// Runs the recorded code or the new on memory with these chunks put in, and gives those of them that then differ from
// the recording.
using RunOnPattern = std::function<Chunks(const Chunks& patterned, bool is_recorded_code)>;

// The elements that the recorded code overwrites whatever they held, and the new code does not.
std::vector<diff::Difference> find_dropped_stores(const analysis::LaunchBuffers& buffers, const Output& output,
                                                  const RunOnPattern& run);

}  // namespace reprise::replay
