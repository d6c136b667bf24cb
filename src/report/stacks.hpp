#pragma once

// The host's call stacks, where the capture has them.

#include "capture/capture.hpp"
#include "report/common.hpp"

namespace reprise::report {

// The heading, and below it a line for each frame. Nothing, without a stack.
Lines stack_lines(const capture::Process& process, std::optional<std::uint32_t> stack, const std::string& heading);
Json stack_json(const capture::Process& process, std::optional<std::uint32_t> stack);

}  // namespace reprise::report
