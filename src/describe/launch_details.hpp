#pragma once

// One launch in full.

#include "analysis/buffers.hpp"
#include "describe/text.hpp"

namespace reprise::describe {

Lines launch_lines(const analysis::LaunchBuffers& buffers);
// The members that a launch has in a table, and those that it has beyond them.
Json launch_json(KernelNames& names, const capture::Process& process, const capture::Launch& launch);
Json launch_details_json(const analysis::LaunchBuffers& buffers);

// "graph 0, launch 2, node 5", or nothing.
std::string graph_text(const capture::Launch& launch);
// Why the launch has no result, or nothing.
std::string launch_problem(const capture::Launch& launch);

}  // namespace reprise::describe
