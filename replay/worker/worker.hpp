#pragma once

#include "capture/read/launch_filter.hpp"

namespace reprise::replay {

// The body of a worker process, which only the supervisor starts. It talks through kMessageDescriptor.
void run_worker(const std::string& capture, const capture::LaunchFilter& filter);

}  // namespace reprise::replay
