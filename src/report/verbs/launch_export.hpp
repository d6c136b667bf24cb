#pragma once

#include "analysis/buffers.hpp"

namespace reprise::report {

// Writes into the folder each argument's buffer as .npy, up to `most_bytes` of it, the code, and launch.json. Returns
// the files' names.
std::vector<std::string> export_launch(const analysis::LaunchBuffers& buffers, const fs::path& folder,
                                       std::uint64_t most_bytes, bool whole);

}  // namespace reprise::report
