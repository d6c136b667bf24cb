#pragma once

// What a launch takes of the GPU, and advice where that costs speed.

#include "capture/read/capture.hpp"
#include "describe/differences.hpp"

namespace reprise::describe {

// Empty, and nulls, if the capture does not say.
Lines resource_lines(const capture::Process& process, const capture::Launch& launch);
// The members "resources", "occupancy" and "advice".
Json resources_json(const capture::Process& process, const capture::Launch& launch);

}  // namespace reprise::describe
