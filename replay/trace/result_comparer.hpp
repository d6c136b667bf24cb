#pragma once

#include "check/experiments.hpp"
#include "check/regions.hpp"
#include "replay/trace/page_copies.hpp"

namespace reprise::replay {

// How memory differs from a result that was kept. Each tensor or allocation is judged by its own type.
struct ResultDifference {
  checking::Variation variation = checking::Variation::none;
  ByteSet bytes{};  // that differ by more than rounding
};

// Unless it `may_round`, any difference is a large one. It clears the marks.
ResultDifference compare_result(const capture::LaunchMemory& scene, PageCopies& kept, AccessMarks& marks,
                                ByteSet within, bool may_round);

}  // namespace reprise::replay
