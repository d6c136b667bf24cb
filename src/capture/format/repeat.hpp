#pragma once

#include "capture/format/records.hpp"

namespace reprise::capture {

// A node's launch or call, as it is in that launch of its graph. `next_launch` counts the launches that have been
// given.
Record repeated(Record node, const Repeat& repeat, std::uint64_t& next_launch);

}  // namespace reprise::capture
