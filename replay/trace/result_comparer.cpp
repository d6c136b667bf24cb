#include "replay/trace/result_comparer.hpp"

#include <cmath>

#include "diff/compare/noise_gauge.hpp"

namespace reprise::replay {
namespace {

using diff::NoiseGauge;

// Programs keep anything in bytes.
std::optional<numeric::ElementType> stated_type(const checking::Region& region) {
  return region.type == numeric::ElementType::u8 ? std::nullopt : region.type;
}

bool is_rounding(const checking::Region& region, const trace::Group& group) {
  const auto type = stated_type(region);
  NoiseGauge gauge{type ? numeric::TypeGuess{*type, numeric::Certainty::tensor} : numeric::TypeGuess{}};
  NoiseGauge::Distances distances{.bytes = 1};
  for (unsigned i = 0; i < trace::kFloatTypes; ++i)
    distances.by_type.at(i) = {std::bit_cast<double>(group.largest[i]), std::bit_cast<double>(group.scale[i]),
                               group.elements[i], group.coarse_elements[i]};
  gauge.add_measured(distances);
  return gauge.rounding_type().has_value();
}

trace::Group marking_of(const checking::Region& region, const trace::Group& measured, bool may_round) {
  trace::Group group{};
  const auto type = static_cast<unsigned>(part_of(stated_type(region).value_or(numeric::ElementType::bytes)));
  group.type = std::min(type, trace::kNoType);
  if (may_round && group.type != trace::kNoType) {
    const auto scale = std::bit_cast<double>(measured.scale[type]);
    group.tolerance = std::isfinite(scale) ? NoiseGauge::most_noise(type) * scale : 0;
  }
  return group;
}

}  // namespace

ResultDifference compare_result(const capture::LaunchMemory& scene, PageCopies& kept, AccessMarks& marks,
                                ByteSet within, bool may_round) {
  // Nearly always it is equal, which needs no regions.
  if (kept.compare({&within, 1}, trace::SpanWork::measure)[0].differs == 0) return {};
  const std::vector<checking::Region> regions = checking::regions_of(scene, within);
  std::vector<ByteSet> sets;
  for (const checking::Region& region : regions) within -= sets.emplace_back(within & region.bytes());
  const std::vector<trace::Group> measured = kept.compare(sets, trace::SpanWork::measure);

  ResultDifference difference;
  std::vector<ByteSet> beyond;
  std::vector<trace::Group> markings;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    if (measured[i].differs == 0) continue;
    difference.variation = checking::Variation::rounding;
    if (may_round && is_rounding(regions[i], measured[i])) continue;
    beyond.push_back(std::move(sets[i]));
    markings.push_back(marking_of(regions[i], measured[i], may_round));
  }
  if (beyond.empty()) return difference;
  marks.begin();
  kept.compare(beyond, trace::SpanWork::mark, std::move(markings));
  const std::optional<checking::Accesses> marked = marks.collect();
  for (const ByteSet& set : beyond) difference.bytes |= marked ? marked->writes & set : set;
  if (!difference.bytes.empty()) difference.variation = checking::Variation::large;
  return difference;
}

}  // namespace reprise::replay
