#pragma once

#include <array>
#include <string_view>

namespace reprise::analysis {

// Of what `check` reports.
enum class FindingKind {
  out_of_bounds,
  use_after_free,
  uninitialised,
  race,
  escaped_capture,
  nondeterministic,
  fault,
  hang
};
constexpr std::array<std::string_view, 8> enum_names(FindingKind /*unused*/) {
  return {"out-of-bounds",   "use-after-free",   "uninitialised", "race",
          "escaped-capture", "nondeterministic", "fault",         "hang"};
}

}  // namespace reprise::analysis
