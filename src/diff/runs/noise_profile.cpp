#include "diff/runs/noise_profile.hpp"

#include <cmath>
#include <numeric>

#include "diff/compare/noise_gauge.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::diff {
namespace {

using numeric::ElementType;

bool holds_floats(const Difference& difference) {
  const auto& values = difference.values;
  return values && is_floating(values->dtype) && values->max_expected != 0 &&
         is_plausible_float(part_of(values->dtype), values->max_expected);
}

bool has_nonfinite(const Difference& difference) {
  if (!difference.values) return false;
  std::uint64_t finite = 0;
  for (const std::uint64_t count : difference.values->histogram) finite += count;
  return finite != difference.values->count;
}

bool follows_a_copy(const LaunchDiff& launch) {
  return launch.blame && launch.blame->role == Role::effect && launch.blame->input &&
         launch.blame->input->writer().kind == Writer::Kind::copy;
}

// Two runs may happen to lie very close, so this much is allowed wherever there is noise at all.
double least_share(ElementType type) {
  const ElementType part = part_of(type);
  return part == ElementType::f64   ? 0x1p-40
         : part == ElementType::f32 ? 0x1p-14
                                    : std::ldexp(2, -static_cast<int>(mantissa_bits(part)));
}

std::vector<std::uint64_t> tails_of(const numeric::ValueDifference& values) {
  std::vector<std::uint64_t> tails = values.histogram;
  std::partial_sum(tails.rbegin(), tails.rend(), tails.rbegin());
  return tails;
}

}  // namespace

void NoiseProfile::learn(const LaunchDiff& launch) {
  constexpr std::uint64_t kAbsencesForEach = 2;
  has_good_runs_ = true;
  for (const auto& side : {launch.first, launch.second})
    if (side && (!launch.first || !launch.second || launch.is_renamed))
      spare_absences_[side->kernel->symbol] += kAbsencesForEach;
  if (follows_a_copy(launch)) fed_by_copies_.insert(launch.either().number);
  if (launch.blame && launch.blame->role != Role::effect) sources_.insert(launch.symbol());
  for (const Difference& difference : launch.differences) {
    Level& level = levels_[{launch.either().number, difference.buffer}];
    level.bytes = std::max(level.bytes, difference.count);
    level.has_nonfinite |= has_nonfinite(difference);
    if (!difference.values) continue;
    level.largest = std::max(level.largest, difference.values->max_abs);
    level.growth = std::max(level.growth, std::abs(difference.values->growth));
    const std::vector<std::uint64_t> tails = tails_of(*difference.values);
    level.tails.resize(std::max(level.tails.size(), tails.size()));
    for (std::size_t width = 0; width < tails.size(); ++width)
      level.tails[width] = std::max(level.tails[width], tails[width]);
  }
}

// Each element is measured in ULP of its own value, so the noise of a large one excuses nothing in the small ones.
bool NoiseProfile::has_like_elements(const Level& level, const numeric::ValueDifference& values,
                                     bool has_equal_inputs) {
  constexpr std::size_t kFewUlpWidth = std::bit_width(kFewUlp) - 1;
  constexpr std::uint64_t kSpare = 16;
  const std::vector<std::uint64_t> tails = tails_of(values);
  const auto at = [](const std::vector<std::uint64_t>& all, std::size_t width) {
    return width < all.size() ? all[width] : 0;
  };
  const auto allowed = [&](std::size_t width) {
    return kAllowedMultiple * at(level.tails, width - std::min(width, kFewUlpWidth));
  };
  const std::size_t mantissa = mantissa_bits(part_of(values.dtype));
  // Noise that came in with the inputs grows by chance, but does not leave most of what differs wholly wrong.
  if (!has_equal_inputs) return at(tails, mantissa) <= allowed(mantissa) + values.count / 2 + kSpare;
  // In 16 bits, an error of some percent is no larger than rounding. But rounding goes both ways.
  if (size_of(values.dtype) <= 2 &&
      std::abs(values.growth) > kAllowedMultiple * std::max(level.growth, std::sqrt(values.squares)))
    return false;
  // Cancellation puts a few elements far off, and the good runs may have missed those by chance.
  const std::size_t far = std::max<std::size_t>(mantissa / 2, 6);
  for (std::size_t width = 0; width < tails.size(); ++width)
    if (tails[width] > allowed(width) + values.count / 256 + (width <= far ? kSpare : 0)) return false;
  return true;
}

bool NoiseProfile::is_within(const Level& level, const Difference& difference, bool has_equal_inputs) {
  if (!difference.values) return true;
  if (has_nonfinite(difference) && !level.has_nonfinite) return false;
  const numeric::ValueDifference& values = *difference.values;
  if (!holds_floats(difference) || level.has_nonfinite)
    return difference.count <= kAllowedMultiple * level.bytes &&
           (values.certainty > numeric::Certainty::name || is_floating(values.dtype) ||
            values.max_abs <= kAllowedMultiple * level.largest);
  return values.max_abs <=
             std::max(kAllowedMultiple * level.largest, least_share(values.dtype) * values.max_expected) &&
         has_like_elements(level, values, has_equal_inputs);
}

void NoiseProfile::discount(LaunchDiff& launch) const {
  if (!has_good_runs_ || !launch.blame) return;
  // Hashes cannot say that a difference is small, but a copy that differs only now is no noise.
  if (!launch.differences[0].values && follows_a_copy(launch) && !fed_by_copies_.contains(launch.either().number))
    return;
  // The good runs may have agreed here by luck.
  const auto& input = launch.blame->input;
  const bool inherits = input && input->writer().result == Writer::Result::accepted;
  const bool is_same_launch = launch.blame->role == Role::cause && launch.changes && launch.changes->none();
  const bool is_suspect =
      inherits || (is_same_launch && launch.differences[0].values) || sources_.contains(launch.symbol());
  // Memory that nothing has written, such as a variable with another initial value, brings no noise.
  const bool has_equal_inputs =
      launch.blame->role == Role::cause || (input && input->writer().kind == Writer::Kind::allocation);
  for (Difference& difference : launch.differences) {
    const auto level = levels_.find({launch.either().number, difference.buffer});
    if (difference.standing > Standing::noise &&
        (level != levels_.end() ? is_within(level->second, difference, has_equal_inputs)
                                : is_suspect && is_within({}, difference, false)))
      difference.standing = Standing::noise;
  }
}

bool NoiseProfile::explain_absence(const LaunchDiff& launch) {
  const auto spare = spare_absences_.find(launch.symbol());
  if (spare == spare_absences_.end() || spare->second == 0) return false;
  --spare->second;
  return true;
}

}  // namespace reprise::diff
