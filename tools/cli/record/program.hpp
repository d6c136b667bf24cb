#pragma once

// Running the recorded program as if the launcher were not there.

#include <functional>

#include "base/file.hpp"
#include "cli/command_line.hpp"

namespace reprise::cli {

// Looks the name up as a shell would. Throws an Error when it cannot be run.
fs::path find_program(const std::string& name);

// Passes signals on, and returns the wait status. `prepare` is called in the new process, and `started` in this one.
int run_program(const fs::path& executable, const Words& words, const std::function<void()>& prepare,
                const std::function<void()>& started);

// "with status 2", or "by a signal (Killed)"
std::string ending_text(int wait_status);

// The exit status to return. If a signal ended the program, the same signal ends this process.
int pass_on_status(int wait_status);

}  // namespace reprise::cli
