#pragma once

#include "base/json.hpp"
#include "diff/nonfinite.hpp"

namespace reprise::report {

// Where it is, and whether the inputs held any.
std::vector<std::string> nonfinite_lines(const diff::NonFinite& found);

// Which launch may have written one, and the rule that would settle it.
std::vector<std::string> doubt_lines(const diff::NonFinite& found);
// These take a count of launches.
std::string doubts_text(std::uint64_t count);
std::string fills_text(std::uint64_t count);

void print_nan_search(const diff::NanSearch& search);
Json nan_search_json(const diff::NanSearch& search);

}  // namespace reprise::report
