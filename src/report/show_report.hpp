#pragma once

#include "capture/selection.hpp"

namespace reprise::report {

// A summary and a table of the selected launches, or one launch in full if the selection names just one.
// Both return how many launches they showed.
std::uint64_t print_capture(const capture::Capture& capture, const capture::Selection& selection);
std::uint64_t print_capture_json(const capture::Capture& capture, const capture::Selection& selection,
                                 const std::optional<std::string>& damage);

}  // namespace reprise::report
