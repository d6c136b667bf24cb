#pragma once

// The host's call stacks, where the capture has them.

#include "capture/read/capture.hpp"
#include "describe/text.hpp"

namespace reprise::describe {

// The heading, and below it a line for each frame. Nothing, without a stack.
// "main.cpp:12", or nothing. Only the command sets it, since the recorder must not load a library into the program.
inline std::string (*source_line_of)(const capture::Frame&) = [](const capture::Frame&) { return std::string{}; };

Lines stack_lines(const capture::Process& process, std::optional<std::uint32_t> stack, const std::string& heading);
Json stack_json(const capture::Process& process, std::optional<std::uint32_t> stack);

}  // namespace reprise::describe
