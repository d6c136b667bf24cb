#include "replay/forward/affected_memory.hpp"

namespace reprise::replay {

std::vector<AffectedMemory::Range> AffectedMemory::parts_of(const Set& set, Range range) {
  std::vector<Range> parts;
  for (auto [part, end] = set.equal_range(Interval{range.start, range.end}); part != end; ++part)
    parts.push_back({std::max(part->lower(), range.start), std::min(part->upper(), range.end)});
  return parts;
}

bool AffectedMemory::overlaps(Range range) const { return !parts_of(affected_, range).empty(); }

std::vector<AffectedMemory::Range> AffectedMemory::leftovers_in(Range range) const {
  return parts_of(leftovers_, range);
}

void AffectedMemory::spread(const Dependencies::Operation& work) {
  const auto kernel = work.kernel ? kernels_.find(*work.kernel) : kernels_.end();
  if (kernel == kernels_.end() && std::ranges::none_of(work.ranges, [&](Range range) { return overlaps(range); }))
    return;
  last_affected_ = work.place;
  for (const auto [start, end] : work.ranges) affected_ += Interval{start, end};
  if (kernel != kernels_.end())
    for (const auto [start, end] : kernel->second) affected_ += Interval{start, end};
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
    for (const Range part : parts_of(affected_, operation.ranges.at(0))) {
      affected_ -= Interval{part.start, part.end};
      if (operation.kind != Kind::new_block) continue;
      leftovers_ += Interval{part.start, part.end};
      taken_over.push_back(part);
    }
  }
  return taken_over;
}

}  // namespace reprise::replay
