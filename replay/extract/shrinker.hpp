#pragma once

// Finds how little memory a launch needs: from the bytes that it accessed, or else by experiment.

#include <chrono>

#include "base/byte_set.hpp"
#include "capture/read/cursor.hpp"

namespace reprise::replay {

struct Shrunk {
  capture::Excerpt excerpt;
  std::uint64_t experiments = 0;
  bool ran_out_of_time = false;
  bool is_by_accesses = false;
};

// `behaves_the_same` replays the cursor's launch on an excerpt. Nothing, if it does not even on all its memory.
// `accessed` is null if that is not known.
std::optional<Shrunk> shrink(const capture::Cursor& cursor, bool fails, const ByteSet* accessed,
                             std::chrono::steady_clock::time_point deadline,
                             const std::function<bool(const capture::Excerpt&)>& behaves_the_same);

}  // namespace reprise::replay
