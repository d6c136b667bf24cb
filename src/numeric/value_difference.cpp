#include "numeric/value_difference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reprise::numeric {
namespace {

struct Value {
  Value(ElementType type, const std::byte* element) : part{part_of(type)}, parts{is_complex(type) ? 2U : 1U} {
    for (unsigned i = 0; i < parts; ++i) {
      bits[i] = bits_at(part, element + i * size_of(part));
      numbers[i] = value_of(part, bits[i]);
    }
  }

  bool is_nan() const { return std::isnan(numbers[0]) || std::isnan(numbers[1]); }
  bool is_finite() const { return std::isfinite(numbers[0]) && std::isfinite(numbers[1]); }
  bool is_plausible() const { return is_plausible_float(part, numbers[0]) && is_plausible_float(part, numbers[1]); }
  double length(double real, double imaginary) const {
    return std::min(parts == 1 ? std::abs(real) : std::hypot(real, imaginary), std::numeric_limits<double>::max());
  }

  ElementType part;
  unsigned parts;
  std::array<std::uint64_t, 2> bits{};
  std::array<double, 2> numbers{};
};

}  // namespace

void ValueDifference::add(const TypeGuess& guess, const std::optional<Tolerance>& tolerance, std::uint64_t index,
                          const std::byte* expected_element, const std::byte* actual_element) {
  if (count++ == 0) {
    std::tie(dtype, certainty, element) = std::tie(guess.type, guess.certainty, index);
    expected = value_text(dtype, expected_element);
    actual = value_text(dtype, actual_element);
  }
  const Value wanted{dtype, expected_element};
  const Value got{dtype, actual_element};
  bool is_within = tolerance && (is_floating(dtype) || certainty == Certainty::given);
  if (wanted.is_finite() && got.is_finite()) {
    const std::uint64_t steps = std::max(steps_between(got.part, wanted.bits[0], got.bits[0]),
                                         steps_between(got.part, wanted.bits[1], got.bits[1]));
    // Doubles cannot tell large integers apart.
    const double apart = is_floating(dtype)
                             ? got.length(got.numbers[0] - wanted.numbers[0], got.numbers[1] - wanted.numbers[1])
                             : static_cast<double>(steps);
    const double size = wanted.length(wanted.numbers[0], wanted.numbers[1]);
    max_abs = std::max(max_abs, apart);
    if (size != 0) max_rel = std::max(max_rel, std::min(apart / size, std::numeric_limits<double>::max()));
    max_ulp = std::max(max_ulp, steps);
    max_expected = std::max(max_expected, size);
    const std::size_t width = std::bit_width(steps);
    if (histogram.size() <= width) histogram.resize(width + 1);
    ++histogram[width];
    is_within = is_within && (apart <= tolerance->atol + tolerance->rtol * size || steps <= tolerance->ulp);
  } else {
    new_nan += got.is_nan() && !wanted.is_nan();
    new_inf += !got.is_nan() && !got.is_finite() && (wanted.is_finite() || wanted.is_nan());
    is_within = is_within && ((wanted.is_nan() && got.is_nan()) || wanted.numbers == got.numbers);
  }
  beyond_tolerance += !is_within;
  undecided +=
      is_within && !guess.is_stated() && (guess.could_be_integers || !wanted.is_plausible() || !got.is_plausible());
}

void ValueDifference::merge(const ValueDifference& other) {
  if (other.count != 0 && (count == 0 || other.element < element))
    std::tie(dtype, certainty, element, expected, actual) =
        std::tie(other.dtype, other.certainty, other.element, other.expected, other.actual);
  count += other.count;
  beyond_tolerance += other.beyond_tolerance;
  undecided += other.undecided;
  max_abs = std::max(max_abs, other.max_abs);
  max_rel = std::max(max_rel, other.max_rel);
  max_ulp = std::max(max_ulp, other.max_ulp);
  max_expected = std::max(max_expected, other.max_expected);
  new_nan += other.new_nan;
  new_inf += other.new_inf;
  histogram.resize(std::max(histogram.size(), other.histogram.size()));
  for (std::size_t width = 0; width < other.histogram.size(); ++width) histogram[width] += other.histogram[width];
}

}  // namespace reprise::numeric
