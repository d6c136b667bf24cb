#pragma once

// What a launch takes of the GPU, and advice where that costs speed.

#include "capture/capture.hpp"
#include "report/differences.hpp"

namespace reprise::report {

// Empty, and nulls, if the capture does not say.
Lines resource_lines(const capture::Process& process, const capture::Launch& launch);
// The members "resources", "occupancy" and "advice".
Json resources_json(const capture::Process& process, const capture::Launch& launch);

}  // namespace reprise::report
