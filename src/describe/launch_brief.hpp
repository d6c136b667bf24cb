#pragma once

// A launch in the terms of its framework alone.

#include "analysis/buffers.hpp"
#include "describe/differences.hpp"

namespace reprise::describe {

// Its site, what was caught in it, and its tensors, in about a dozen lines. It is for a launch that has tensors.
Lines brief_lines(const analysis::LaunchBuffers& buffers);

}  // namespace reprise::describe
