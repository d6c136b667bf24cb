#include "replay/forward/affected_memory.hpp"

namespace reprise::replay {

std::vector<AffectedMemory::Range> AffectedMemory::parts_of(Range range) const {
  std::vector<Range> parts;
  for (auto [part, end] = affected_.equal_range(Interval{range.start, range.end}); part != end; ++part)
    parts.push_back({std::max(part->lower(), range.start), std::min(part->upper(), range.end)});
  return parts;
}

bool AffectedMemory::overlaps(Range range) const {
  return boost::icl::intersects(affected_, Interval{range.start, range.end});
}

void AffectedMemory::spread(const Dependencies::Operation& work) {
  const auto origin = work.origin ? origins_.find(*work.origin) : origins_.end();
  if (origin == origins_.end() && std::ranges::none_of(work.ranges, [&](Range range) { return overlaps(range); }))
    return;
  last_affected_ = work.place;
  for (const auto [start, end] : work.ranges) affected_ += Interval{start, end};
  if (origin != origins_.end())
    for (const auto [start, end] : origin->second) affected_ += Interval{start, end};
}

std::vector<AffectedMemory::Range> AffectedMemory::advance(std::uint64_t place) {
  using Kind = Dependencies::Operation::Kind;
  std::vector<Range> taken_over;
  for (; !rest_.empty() && rest_[0].place <= place; rest_ = rest_.subspan(1)) {
    const Dependencies::Operation& operation = rest_[0];
    if (operation.kind == Kind::work) {
      spread(operation);
      continue;
    }
    const Range replaced = operation.ranges.at(0);
    if (operation.kind == Kind::new_block) std::ranges::copy(parts_of(replaced), std::back_inserter(taken_over));
    if (operation.kind == Kind::copy && overlaps(operation.ranges.at(1))) {
      affected_ += Interval{replaced.start, replaced.end};
    } else {
      affected_ -= Interval{replaced.start, replaced.end};
    }
  }
  return taken_over;
}

}  // namespace reprise::replay
