#pragma once

// Whether a launch made a difference between two runs or inherited it, in words and as JSON.

#include "base/json.hpp"
#include "diff/runs/blame.hpp"

namespace reprise::report {

std::string blame_text(std::uint32_t process, const diff::Blame& blame);
Json differing_input_json(std::uint32_t process, const diff::DifferingInput& input);

}  // namespace reprise::report
