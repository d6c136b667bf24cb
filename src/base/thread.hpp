#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <thread>

namespace reprise {

// A thread that never takes one of the program's signals.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

// Asks now and then, for at most that long. False if the answer never was yes.
bool poll_until(std::chrono::milliseconds patience, const std::function<bool()>& is_done);

// Runs body(0) to body(count - 1) on several cores, and rethrows an exception from any of them.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace reprise
