#include "numeric/value_difference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "numeric/arithmetic.hpp"

namespace reprise::numeric {
namespace {

template <ElementType kType>
struct Value {
  static constexpr ElementType kPart = part_of(kType);

  explicit Value(const std::byte* element)
      : bits{bits_at(kPart, element), is_complex(kType) ? bits_at(kPart, element + size_of(kPart)) : 0},
        numbers{value_of(kPart, bits[0]), is_complex(kType) ? value_of(kPart, bits[1]) : 0} {}

  bool is_nan() const { return std::isnan(numbers[0]) || std::isnan(numbers[1]); }
  bool is_finite() const { return std::isfinite(numbers[0]) && std::isfinite(numbers[1]); }
  bool is_plausible() const { return is_plausible_float(kPart, numbers[0]) && is_plausible_float(kPart, numbers[1]); }
  static double length(double real, double imaginary) {
    return std::min(is_complex(kType) ? std::hypot(real, imaginary) : std::abs(real),
                    std::numeric_limits<double>::max());
  }

  std::array<std::uint64_t, 2> bits;
  std::array<double, 2> numbers;
};

template <ElementType kType>
[[gnu::flatten]] ValueDifference compare_as(const TypeGuess& guess, const std::optional<Tolerance>& tolerance,
                                            const Versions& versions) {
  using Element = Value<kType>;
  const bool has_tolerance = tolerance && (is_floating(kType) || guess.certainty == Certainty::given);
  const auto [rtol, atol, ulp] = tolerance.value_or(Tolerance{});
  std::array<std::uint64_t, 65> widths{};
  ValueDifference all{kType, guess.certainty};
  for (std::size_t at = 0; at < versions.expected.size(); at += size_of(kType)) {
    const Element wanted{&versions.expected[at]};
    const Element got{&versions.actual[at]};
    const auto is_same = [](const Element& one, const Element& other) {
      return one.bits[0] == other.bits[0] && one.bits[1] == other.bits[1];
    };
    if (is_same(wanted, got) ||
        (is_same(got, Element{&versions.actual_before[at]}) && is_same(wanted, Element{&versions.expected_before[at]})))
      continue;
    if (all.count++ == 0) all.element = at / size_of(kType);
    all.bytes += nonzero_bytes(wanted.bits[0] ^ got.bits[0]) + nonzero_bytes(wanted.bits[1] ^ got.bits[1]);
    bool is_within = has_tolerance;
    if (wanted.is_finite() && got.is_finite()) {
      const std::uint64_t steps = std::max(steps_between(Element::kPart, wanted.bits[0], got.bits[0]),
                                           steps_between(Element::kPart, wanted.bits[1], got.bits[1]));
      // Doubles cannot tell large integers apart.
      const double apart = is_floating(kType)
                               ? Element::length(got.numbers[0] - wanted.numbers[0], got.numbers[1] - wanted.numbers[1])
                               : static_cast<double>(steps);
      const double size = Element::length(wanted.numbers[0], wanted.numbers[1]);
      all.max_abs = std::max(all.max_abs, apart);
      all.growth += std::abs(got.numbers[0]) > std::abs(wanted.numbers[0]) ? apart : -apart;
      all.squares += apart * apart;
      if (size != 0 && apart > all.max_rel * size)
        all.max_rel = std::min(apart / size, std::numeric_limits<double>::max());
      all.max_ulp = std::max(all.max_ulp, steps);
      all.max_expected = std::max(all.max_expected, size);
      ++widths[std::bit_width(steps)];
      is_within = is_within && (apart <= atol + rtol * size || steps <= ulp);
    } else {
      all.new_nan += got.is_nan() && !wanted.is_nan();
      all.new_inf += !got.is_nan() && !got.is_finite() && (wanted.is_finite() || wanted.is_nan());
      is_within = is_within && ((wanted.is_nan() && got.is_nan()) || wanted.numbers == got.numbers);
    }
    all.beyond_tolerance += !is_within;
    all.undecided +=
        is_within && !guess.is_stated() && (guess.could_be_integers || !wanted.is_plausible() || !got.is_plausible());
  }
  if (all.max_ulp != 0 || widths[0] != 0)
    all.histogram.assign(widths.begin(), widths.begin() + std::bit_width(all.max_ulp) + 1);
  return all;
}

}  // namespace

ValueDifference compare_values(const TypeGuess& guess, const std::optional<Tolerance>& tolerance,
                               const Versions& versions) {
  if (std::memcmp(versions.expected.data(), versions.actual.data(), versions.expected.size()) == 0) return {};
  ValueDifference all =
      with_constant(guess.type, [&](auto type) { return compare_as<type>(guess, tolerance, versions); });
  all.expected = value_text(guess.type, &versions.expected[all.element * size_of(guess.type)]);
  all.actual = value_text(guess.type, &versions.actual[all.element * size_of(guess.type)]);
  return all;
}

void ValueDifference::merge(const ValueDifference& other) {
  if (other.count != 0 && (count == 0 || other.element < element))
    std::tie(dtype, certainty, element, expected, actual) =
        std::tie(other.dtype, other.certainty, other.element, other.expected, other.actual);
  count += other.count;
  bytes += other.bytes;
  growth += other.growth;
  squares += other.squares;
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
