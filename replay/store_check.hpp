#pragma once

// A store that new code drops goes unseen wherever the old bytes happen to be right. So both codes are run on an output
// that is filled with a pattern.

#include "diff/difference.hpp"
#include "replay/gpu_memory.hpp"

namespace reprise::replay {

// The buffers that the launch may store to, those that it changed first.
std::vector<diff::Buffer> possible_outputs(const diff::LaunchBuffers& buffers);

// Runs the recorded code or the new on memory with these chunks put in, and gives those of them that then differ from
// the recording.
using RunOnPattern = std::function<Chunks(const Chunks& patterned, bool is_recorded_code)>;

// The elements that the recorded code overwrites whatever they held, and the new code does not. None, if the recorded
// code reads the buffer.
std::vector<diff::Difference> find_dropped_stores(const diff::LaunchBuffers& buffers, const diff::Buffer& buffer,
                                                  const RunOnPattern& run);

}  // namespace reprise::replay
