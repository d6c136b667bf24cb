#pragma once

// What a recording under --on has to say.

#include <span>

#include "capture/read/capture.hpp"
#include "options/record_options.hpp"

namespace reprise::describe {

// "caught a fault in launch 0:17, of saxpy". Nothing, if the process caught none.
std::string catch_headline(const capture::Process& process);

// What was caught, in full and with the next command; or else how much was watched.
std::vector<std::string> flight_summary(const fs::path& folder, std::span<const capture::Process> processes,
                                        const options::RecordOptions& options);

// Whether catching nothing means that none of the events happened.
bool watch_was_conclusive(std::span<const capture::Process> processes);

}  // namespace reprise::describe
