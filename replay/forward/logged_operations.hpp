#pragma once

#include "replay/forward/dependencies.hpp"
#include "replay/forward/interval_player.hpp"

namespace reprise::replay {

// Reads an interval's log again, for the memory that each of its operations is given. Right after a pass over it.
std::vector<Dependencies::Operation> logged_operations(const capture::Cursor& cursor, GpuMemory& memory,
                                                       IntervalPlayer& intervals);

}  // namespace reprise::replay
