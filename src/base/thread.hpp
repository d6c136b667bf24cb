#pragma once

#include <cstddef>
#include <functional>
#include <thread>

namespace reprise {

// A thread that never takes one of the program's signals.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

// Runs body(0) to body(count - 1) on several cores, and rethrows an exception from any of them.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace reprise
