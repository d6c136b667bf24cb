#pragma once

// Differences between buffers, in words and in JSON.

#include "base/json.hpp"
#include "diff/compare/difference.hpp"

namespace reprise::describe {

using Lines = std::vector<std::string>;
// What the expected and the actual values are called.
using Sides = std::array<std::string_view, 2>;

// "bf16, guessed from the kernel's name"
std::string type_text(numeric::ElementType type, numeric::Certainty certainty);
// "argument 2", "argument 0's pointer at byte 16" or "allocation 3"
std::string buffer_text(const diff::Difference& difference);
// "0.25 absolute, 0.001 relative, 2 ULP"
std::string error_text(double absolute, double relative, std::uint64_t ulp);

// For each of the first few buffers: where it first differs, and by how much it does.
Lines difference_lines(const std::vector<diff::Difference>& differences, Sides sides, bool in_detail = true);
// The same without errors, for what a launch changed.
Lines change_lines(const std::vector<diff::Difference>& changes);

Json differences_json(const std::vector<diff::Difference>& differences);

// An invitation to paste them, or nothing.
Lines rule_lines(const std::vector<std::string>& rules);

inline void extend(Lines& lines, Lines more) { std::ranges::move(more, std::back_inserter(lines)); }

}  // namespace reprise::describe
