#pragma once

#include <vector>

#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

// Joins it to the last one if it follows that, as the slots of a module's variables do. That spares merge() its work.
void append(std::vector<SlotSpan>& spans, SlotSpan span);
// Sorts them, and joins those that touch: two blocks must never scan one slot.
void merge(std::vector<SlotSpan>& spans);
// The slots below `end` that are in none of the merged spans.
std::vector<SlotSpan> gaps(const std::vector<SlotSpan>& spans, std::uint32_t end);
// Numbers the slots of both with tickets, and marks the end.
std::vector<Stretch> stretches_of(const std::vector<SlotSpan>& needed, const std::vector<SlotSpan>& trusted);

}  // namespace reprise::snapshot
