#pragma once

#include "analysis/nonfinite.hpp"

namespace reprise::describe {

std::string place_text(const analysis::NonFinite& found);
// Where it is, and whether the inputs held any.
std::vector<std::string> nonfinite_lines(const analysis::NonFinite& found);

// Which launch may have written one, and the rule that would settle it.
std::vector<std::string> doubt_lines(const analysis::NonFinite& found);
// These take a count of launches.
std::string doubts_text(std::uint64_t count);
std::string fills_text(std::uint64_t count);

}  // namespace reprise::describe
