#pragma once

// A NaN's way, as --on nan tells it after a forward replay.

#include "capture/format/seen_nan.hpp"
#include "describe/text.hpp"
#include "results/nan_trace.hpp"

namespace reprise::report {

// "it reached the host at train.py:79, by aten::item"
std::string seen_text(const capture::SeenNan& seen, const capture::Process& log);
// What that step wrote and was given, and the steps after it.
describe::Lines trace_lines(const results::NanTrace& trace, const results::NanTrace::Step& blamed);
// Of one that no launch made.
std::string start_text(const results::NanTrace& trace);

}  // namespace reprise::report
