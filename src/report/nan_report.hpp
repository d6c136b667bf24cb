#pragma once

#include "base/json.hpp"
#include "diff/values.hpp"

namespace reprise::report {

void print_nan_search(const diff::NanSearch& search);
Json nan_search_json(const diff::NanSearch& search);

}  // namespace reprise::report
