#pragma once

#include <vector>

#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

// Sorts them, and joins those that touch: two blocks must never scan one slot.
void merge(std::vector<SlotSpan>& spans);
// The slots below `end` that are in none of the merged spans.
std::vector<SlotSpan> gaps(const std::vector<SlotSpan>& spans, std::uint32_t end);
// The slots that are in both lists of merged spans.
std::vector<SlotSpan> overlap(const std::vector<SlotSpan>& ones, const std::vector<SlotSpan>& others);
// Numbers the slots of both with work indices, and marks the end.
std::vector<ScanRange> ranges_of(const std::vector<SlotSpan>& needed, const std::vector<SlotSpan>& trusted);

}  // namespace reprise::snapshot
