#pragma once

#include "base/json.hpp"
#include "diff/nonfinite.hpp"

namespace reprise::report {

// Where it is, and whether the inputs held any.
std::vector<std::string> nonfinite_lines(const diff::NonFinite& found);

void print_nan_search(const diff::NanSearch& search);
Json nan_search_json(const diff::NanSearch& search);

}  // namespace reprise::report
