#include "snapshot/scan_ranges.hpp"

#include <algorithm>

namespace reprise::snapshot {

void merge(std::vector<SlotSpan>& spans) {
  std::ranges::sort(spans, {}, &SlotSpan::first);
  std::vector<SlotSpan> merged;
  for (const SlotSpan span : spans) {
    if (span.count == 0) continue;
    if (merged.empty() || span.first > merged.back().first + merged.back().count) {
      merged.push_back(span);
    } else {
      merged.back().count = std::max(merged.back().count, span.first + span.count - merged.back().first);
    }
  }
  spans = std::move(merged);
}

std::vector<SlotSpan> gaps(const std::vector<SlotSpan>& spans, std::uint32_t end) {
  std::vector<SlotSpan> found;
  std::uint32_t start = 0;
  for (const SlotSpan span : spans) {
    if (const std::uint32_t stop = std::min(span.first, end); stop > start) found.push_back({start, stop - start});
    start = span.first + span.count;
  }
  if (end > start) found.push_back({start, end - start});
  return found;
}

std::vector<SlotSpan> overlap(const std::vector<SlotSpan>& ones, const std::vector<SlotSpan>& others) {
  std::vector<SlotSpan> found;
  for (auto one = ones.begin(), other = others.begin(); one != ones.end() && other != others.end();) {
    const std::uint32_t first = std::max(one->first, other->first);
    const std::uint32_t end = std::min(one->first + one->count, other->first + other->count);
    if (first < end) found.push_back({first, end - first});
    ++(one->first + one->count == end ? one : other);
  }
  return found;
}

std::vector<ScanRange> ranges_of(const std::vector<SlotSpan>& needed, const std::vector<SlotSpan>& trusted) {
  std::vector<ScanRange> ranges;
  ranges.reserve(needed.size() + trusted.size() + 1);
  std::uint32_t work_count = 0;
  for (const auto* spans : {&needed, &trusted}) {
    for (const SlotSpan span : *spans) {
      ranges.push_back({work_count, span.first});
      work_count += span.count;
    }
  }
  ranges.push_back({work_count, 0});
  return ranges;
}

}  // namespace reprise::snapshot
