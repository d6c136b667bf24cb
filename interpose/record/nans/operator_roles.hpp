#pragma once

#include <string_view>

namespace reprise::interpose {

// What a launch does with a NaN among its inputs.
enum class NanRole {
  other,
  unknown,        // the kernel is not PyTorch's, and its name says nothing
  decides,        // it gives indices or truth values, which hide the NaN
  tests,          // the program is handling it
  overwrites,     // it may put something else in the place of what a NaN decided
  checks_scaled,  // GradScaler does that for the gradients
  updates_scale,  // and this ends its step
};

NanRole nan_role_of(std::string_view operation, std::string_view kernel);

}  // namespace reprise::interpose
