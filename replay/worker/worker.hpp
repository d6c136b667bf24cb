#pragma once

#include <string>

namespace reprise::replay {

// The body of a worker process, which only the supervisor starts. It talks through kMessageDescriptor.
void run_worker(const std::string& capture, const std::string& kernel_pattern);

}  // namespace reprise::replay
