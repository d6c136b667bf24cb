#pragma once

// Statistics of timings. Those have outliers and no known distribution, so everything here goes by rank.

#include <optional>
#include <span>

namespace reprise::numeric {

inline constexpr unsigned kFewestForConfidence = 8;

struct Interval {
  double low;
  double high;
};

struct Sampled {
  double median;
  double min;
  double max;
  Interval quartiles;
  // Holds the true median with 99% confidence, by the sign test. Too few samples give none.
  std::optional<Interval> confidence;

  // Half the distance between the quartiles, as a share of the median.
  double spread() const { return (quartiles.high - quartiles.low) / 2 / median; }
  // Whether the median is known to within this share of itself, either way.
  bool is_known_within(double share) const {
    return confidence && confidence->high - confidence->low <= 2 * share * median;
  }
};

// Of one sample or more.
Sampled summarise(std::span<const double> samples);
// Of other[i] / base[i]. Each pair was timed back to back, so a drift in the clocks cancels out.
Sampled summarise_ratios(std::span<const double> base, std::span<const double> other);

// Where the code and its data happen to lie moves a kernel's time by less than this, in every sample alike.
inline constexpr double kSmallestDifference = 0.01;

enum class Speed { same, faster, slower, unknown };
// `same` means that no difference was shown.
Speed speed_of(const Sampled& ratio);
// Whether the ratio lies above 1 + `share`. Nothing, while its interval has that inside.
std::optional<bool> is_slower_by(const Sampled& ratio, double share);

}  // namespace reprise::numeric
