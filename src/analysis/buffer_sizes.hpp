#pragma once

#include "analysis/buffers.hpp"

namespace reprise::analysis {

// For each pointer among the arguments, how many bytes the capture shows to be its buffer's: up to the last that the
// launch changed, or else those that the last copy or launch wrote in one go with its first. An allocator's block holds
// many buffers, so what follows may be another's.
std::map<std::uint64_t, std::uint64_t> known_sizes(const LaunchBuffers& buffers);

}  // namespace reprise::analysis
