#include "numeric/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace reprise::numeric {

void Statistics::merge(const Statistics& other) {
  if (other.finite() != 0) {
    min = finite() == 0 ? other.min : std::min(min, other.min);
    max = finite() == 0 ? other.max : std::max(max, other.max);
    const double share = static_cast<double>(other.finite()) / static_cast<double>(finite() + other.finite());
    mean = mean * (1 - share) + other.mean * share;
  }
  count += other.count;
  zeros += other.zeros;
  nan += other.nan;
  inf += other.inf;
  negative_inf += other.negative_inf;
}

Statistics statistics_of(ElementType type, ByteView values, ByteView earlier) {
  constexpr double kHeadroom = 0x1p-24;  // so that a sum of the largest doubles stays finite
  const ElementType part = part_of(type);
  Statistics all;
  double sum = 0;
  for (std::size_t at = 0; at + size_of(part) <= values.size(); at += size_of(part)) {
    const std::uint64_t bits = bits_at(part, &values[at]);
    if (!earlier.empty() && bits == bits_at(part, &earlier[at])) continue;
    const double value = value_of(part, bits);
    if (std::isfinite(value)) {
      all.min = all.finite() == 0 ? value : std::min(all.min, value);
      all.max = all.finite() == 0 ? value : std::max(all.max, value);
      all.zeros += value == 0;
      sum += value * kHeadroom;
    } else {
      ++(std::isnan(value) ? all.nan : value > 0 ? all.inf : all.negative_inf);
    }
    ++all.count;
  }
  if (all.finite() != 0) all.mean = sum / static_cast<double>(all.finite()) / kHeadroom;
  return all;
}

}  // namespace reprise::numeric
