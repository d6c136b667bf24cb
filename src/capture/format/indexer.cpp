#include "capture/format/indexer.hpp"

#include <algorithm>

namespace reprise::capture {

void Indexer::add(const Record& record, std::uint64_t offset, std::uint64_t next_offset) {
  index_.journal_size = next_offset;
  if (const auto* launch = std::get_if<Launch>(&record)) {
    ++index_.recorded;
    index_.comparable += launch->after && launch->skip_reason.empty();
    index_.overlapped += launch->overlapped.has_value();
    index_.opaque += !launch->opaque.empty() && launch->nodes.empty();
    index_.seen = std::max(index_.seen, launch->number + 1);
    if (launch->collective) index_.has_collectives = true;
  } else if (const auto* repeat = std::get_if<Repeat>(&record)) {
    index_.recorded += repeat->launches;
    index_.seen = std::max(index_.seen, repeat->number + repeat->launches);
  } else if (const auto* gap = std::get_if<Gap>(&record)) {
    if (gap->is_failure() && !index_.failed_interval) index_.failed_interval = index_.checkpoints.size();
  } else if (const auto* count = std::get_if<Count>(&record)) {
    index_.seen = std::max(index_.seen, count->seen);
    index_.audited = count->audited.value_or(0);
    index_.watch = count->watch;
  } else if (const auto* allocation = std::get_if<Allocation>(&record)) {
    cover(*allocation);
    if (is_part(allocation->id)) index_.has_parts = true;
  } else if (const auto* keyframe = std::get_if<Keyframe>(&record)) {
    index_.keyframes.push_back({keyframe->next_launch, offset});
    if (index_.recorded != 0) return;
    index_.begins_late = true;
    index_.seen = std::max(index_.seen, keyframe->next_launch);
    for (const Allocation& live : keyframe->allocations) cover(live);
  } else if (const auto* state = std::get_if<State>(&record); state != nullptr && state->checkpoint) {
    index_.checkpoints.push_back({*state->checkpoint, offset});
  } else if (is_definition(record)) {
    index_.definitions.push_back(offset);
  }
}

// Only ranges that overlap are joined: a neighbour that cannot be reserved should not take others with it.
void Indexer::cover(const Allocation& allocation) {
  std::uint64_t start = round_down(allocation.address, kFootprintAlignment);
  std::uint64_t end = round_up(allocation.address + allocation.size, kFootprintAlignment);
  auto range = footprint_.upper_bound(start);
  if (range != footprint_.begin() && std::prev(range)->second > start) --range;
  for (; range != footprint_.end() && range->first < end; range = footprint_.erase(range)) {
    start = std::min(start, range->first);
    end = std::max(end, range->second);
  }
  footprint_[start] = end;
}

Index Indexer::index() const {
  Index index = index_;
  for (const auto& [start, end] : footprint_) index.footprint.push_back({start, end});
  return index;
}

}  // namespace reprise::capture
