#pragma once

#include "analysis/rules.hpp"
#include "base/json.hpp"
#include "capture/read/selection.hpp"

namespace reprise::report {

struct ShowOptions {
  const capture::Selection& selection;
  const analysis::Rules& rules;
  bool details = false;  // every launch in full, as when the selection names just one
};

// A summary and a table of the selected launches, or launches in full. Both return how many they showed.
std::uint64_t print_capture(const capture::Capture& capture, const ShowOptions& options);
// `more` has further members for the object.
std::uint64_t print_capture_json(const capture::Capture& capture, const ShowOptions& options,
                                 const std::optional<std::string>& damage, const Json& more);

}  // namespace reprise::report
