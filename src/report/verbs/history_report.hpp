#pragma once

#include "capture/read/cursor.hpp"

namespace reprise::report {

// For each pointer in that argument of the cursor's launch, who last changed the `size` bytes there. Returns how many
// pointers there are.
std::size_t print_history(const capture::Cursor& cursor, std::uint32_t argument, std::uint64_t size, bool as_json);

}  // namespace reprise::report
