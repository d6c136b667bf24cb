#include "record/nans/operator_roles.hpp"

#include <algorithm>

#include "base/quantity.hpp"

namespace reprise::interpose {

NanRole nan_role_of(std::string_view operation, std::string_view kernel) {
  constexpr std::string_view kAten = "aten::";
  // Compiled and custom kernels say what they do only in their names.
  if (!operation.starts_with(kAten)) {
    const std::string name = lowercase(std::string{operation} + " " + std::string{kernel});
    for (const char* part : {"argmax", "argmin", "argsort", "topk", "top_k", "sampling", "multinomial"})
      if (name.find(part) != std::string::npos) return NanRole::decides;
    return NanRole::unknown;
  }
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, operation.substr(kAten.size())) != 0;
  };
  if (is_one_of({"_amp_foreach_non_finite_check_and_unscale_"})) return NanRole::checks_scaled;
  if (is_one_of({"_amp_update_scale_"})) return NanRole::updates_scale;
  if (is_one_of({"isnan", "isfinite", "nan_to_num", "nan_to_num_"})) return NanRole::tests;
  if (is_one_of({"fill_", "zero_", "masked_fill", "masked_fill_", "where", "index_fill_"})) return NanRole::overwrites;
  return is_one_of({"argmax",        "argmin", "argsort", "sort",        "topk",      "max",          "min",
                    "kthvalue",      "median", "mode",    "multinomial", "bucketize", "searchsorted", "nonzero",
                    "count_nonzero", "any",    "all",     "lt",          "le",        "gt",           "ge"})
             ? NanRole::decides
             : NanRole::other;
}

}  // namespace reprise::interpose
