#pragma once

#include "capture/read/cursor.hpp"

namespace reprise::replay {

inline constexpr std::string_view kStandaloneBuild = "nvcc main.cpp -lcuda -o reproduce && ./reproduce";

// Writes a program that runs the cursor's launch with nothing but the driver, and its code and data. The launch is one
// that was extracted, since all its memory is written out.
void write_standalone(const capture::Cursor& cursor, const fs::path& folder);

}  // namespace reprise::replay
