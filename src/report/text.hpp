#pragma once

// Reports are made of the same pieces of text as the description of a launch.

#include "describe/text.hpp"

namespace reprise::report {
using namespace describe;
}
