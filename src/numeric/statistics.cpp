#include "numeric/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "numeric/arithmetic.hpp"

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
  return with_constant(part_of(type), [&](auto constant) {
    constexpr double kHeadroom = 0x1p-24;  // so that a sum of the largest doubles stays finite
    constexpr ElementType kPart = part_of(constant);
    Statistics all{.min = INFINITY, .max = -INFINITY};
    double sum = 0;
    for (std::size_t at = 0; at + size_of(kPart) <= values.size(); at += size_of(kPart)) {
      const std::uint64_t bits = bits_at(kPart, &values[at]);
      if (!earlier.empty() && bits == bits_at(kPart, &earlier[at])) continue;
      const double value = value_of(kPart, bits);
      if (std::isfinite(value)) {
        all.min = std::min(all.min, value);
        all.max = std::max(all.max, value);
        all.zeros += value == 0;
        sum += value * kHeadroom;
      } else {
        all.nan += std::isnan(value);
        all.inf += value > 0;
        all.negative_inf += value < 0;
      }
      ++all.count;
    }
    if (all.finite() == 0) all.min = all.max = 0;
    if (all.finite() != 0) all.mean = sum / static_cast<double>(all.finite()) / kHeadroom;
    return all;
  });
}

}  // namespace reprise::numeric
