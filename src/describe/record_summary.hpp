#pragma once

#include <span>

#include "capture/read/capture.hpp"
#include "options/record_options.hpp"

namespace reprise::describe {

// The lines that end a recording: what was seen, what was recorded, what could not be, and the next command.
std::vector<std::string> record_summary(const fs::path& folder, std::span<const capture::Process> processes,
                                        const options::RecordOptions& options);

// For a selection that came up empty: the kernels that it could have named.
std::string kernels_seen(std::span<const capture::Process> processes);

}  // namespace reprise::describe
