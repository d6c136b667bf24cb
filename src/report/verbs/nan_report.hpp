#pragma once

#include "analysis/nonfinite.hpp"
#include "base/json.hpp"

namespace reprise::report {

void print_nan_search(const analysis::NanSearch& search);
Json nan_search_json(const analysis::NanSearch& search);

}  // namespace reprise::report
