#include "numeric/timing.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace reprise::numeric {
namespace {

// The largest k for which fewer than k of the samples lie below the true median with a chance of at most 0.5%.
std::size_t confident_rank(std::size_t samples) {
  constexpr double kTail = 0.005;
  const auto count = static_cast<double>(samples);
  double log_chance = -count * std::log(2.0);  // that exactly `rank` lie below it
  double below = 0;
  std::size_t rank = 0;
  for (; (below += std::exp(log_chance)) <= kTail; ++rank)
    log_chance += std::log((count - static_cast<double>(rank)) / static_cast<double>(rank + 1));
  return rank;
}

}  // namespace

Sampled summarise(std::span<const double> samples) {
  std::vector<double> sorted{samples.begin(), samples.end()};
  std::ranges::sort(sorted);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(sorted.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(sorted.at(below), sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
  };
  const std::size_t rank = confident_rank(sorted.size());
  return {quantile(0.5),
          sorted.front(),
          sorted.back(),
          {quantile(0.25), quantile(0.75)},
          rank == 0 ? std::nullopt : std::optional{Interval{sorted[rank - 1], sorted[sorted.size() - rank]}}};
}

Sampled summarise_ratios(std::span<const double> base, std::span<const double> other) {
  std::vector<double> ratios(std::min(base.size(), other.size()));
  for (std::size_t i = 0; i < ratios.size(); ++i) ratios[i] = other[i] / base[i];
  return summarise(ratios);
}

Speed speed_of(const Sampled& ratio) {
  if (!ratio.confidence) return Speed::unknown;
  if (ratio.confidence->low > 1 + kSmallestDifference) return Speed::slower;
  return ratio.confidence->high < 1 - kSmallestDifference ? Speed::faster : Speed::same;
}

std::optional<bool> is_slower_by(const Sampled& ratio, double share) {
  if (ratio.confidence && ratio.confidence->low > 1 + share) return true;
  if (ratio.confidence && ratio.confidence->high <= 1 + share) return false;
  return std::nullopt;
}

}  // namespace reprise::numeric
