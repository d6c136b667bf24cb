#pragma once

// The list of the processes that used CUDA. Without it, a capture that lost its last process would look whole.

#include "base/file.hpp"
#include "capture/records.hpp"

namespace reprise::capture {

void add_to_roster(const fs::path& capture, const RosterEntry& entry);
// Empty when no process has added itself.
std::vector<RosterEntry> read_roster(const fs::path& capture);

}  // namespace reprise::capture
