#pragma once

// Finds by experiment how little memory a launch needs.

#include <chrono>

#include "capture/read/cursor.hpp"

namespace reprise::replay {

struct Shrunk {
  capture::Excerpt excerpt;
  std::uint64_t experiments = 0;
  bool ran_out_of_time = false;
};

// `behaves_the_same` replays the cursor's launch on an excerpt. Nothing, if it does not even on all its memory.
std::optional<Shrunk> shrink(const capture::Cursor& cursor, bool fails, std::chrono::steady_clock::time_point deadline,
                             const std::function<bool(const capture::Excerpt&)>& behaves_the_same);

}  // namespace reprise::replay
