#include "diff/compare/noise_gauge.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/thread.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::diff {
namespace {

using numeric::ElementType;

struct FloatType {
  ElementType type;
  unsigned bits;
  double epsilon;
  double most_noise;  // relative to the value
};

constexpr std::array<FloatType, 4> kFloatTypes{{
    {ElementType::f64, 64, 0x1p-52, 0x1p-30},
    {ElementType::f32, 32, 0x1p-23, 0x1p-10},
    {ElementType::f16, 16, 0x1p-10, 0x1p-6},
    {ElementType::bf16, 16, 0x1p-7, 0x1p-4},
}};
constexpr std::size_t kF32 = 1;

// Integers, pointers and clocks read as floats have absurd magnitudes.
bool is_plausible(double magnitude) { return magnitude > 1e-30 && magnitude < 1e30; }

template <std::size_t kIndex>
[[gnu::flatten]] NoiseGauge::Distance measure_as(const NoiseGauge::Part& part) {
  static constexpr FloatType kType = kFloatTypes[kIndex];
  constexpr std::uint64_t kMask = ~std::uint64_t{0} >> (64 - kType.bits);
  NoiseGauge::Distance distance;
  const auto add = [&](std::uint64_t first, std::uint64_t second) {
    const double value = value_of(kType.type, first);
    const double change = value_of(kType.type, second) - value;
    if constexpr (kType.bits == 16) {
      distance.growth += value < 0 ? -change : change;
      distance.squares += change * change;
    }
    distance.largest =
        std::isfinite(change) ? std::max(distance.largest, std::abs(change)) : std::numeric_limits<double>::infinity();
    distance.scale = std::max(distance.scale, std::abs(value));
    ++distance.elements;
    distance.coarse_elements += (std::max(first, second) - std::min(first, second)) >> (kType.bits / 2 - 1) != 0;
  };
  each_unequal_word(part.address, part.reference, part.bytes,
                    [&](std::size_t /*index*/, std::uint64_t first, std::uint64_t second) {
                      for (unsigned shift = 0; shift < 64; shift += kType.bits)
                        if (((first ^ second) >> shift & kMask) != 0)
                          add(first >> shift & kMask, second >> shift & kMask);
                    });
  return distance;
}

}  // namespace

NoiseGauge::NoiseGauge(const numeric::TypeGuess& guess) : guess_{guess} {
  for (std::size_t type = 0; type < kTypes; ++type)
    if (may_be(type)) ranges_.try_emplace(kFloatTypes.at(type).bits, kFloatTypes.at(type).bits);
}

bool NoiseGauge::may_be(std::size_t type) const {
  return !guess_.is_stated() || part_of(guess_.type) == kFloatTypes.at(type).type;
}

NoiseGauge::Distances NoiseGauge::measure(const Run& run) const {
  std::vector<Distances> parts(run.size());
  parallel_for(run.size(), [&](std::size_t index) {
    const Part& part = run[index];
    std::uint64_t bytes = 0;
    each_unequal_word(part.address, part.reference, part.bytes,
                      [&](std::size_t /*index*/, std::uint64_t first, std::uint64_t second) {
                        bytes += numeric::nonzero_bytes(first ^ second);
                      });
    parts[index] = {{may_be(0) ? measure_as<0>(part) : Distance{}, may_be(1) ? measure_as<1>(part) : Distance{},
                     may_be(2) ? measure_as<2>(part) : Distance{}, may_be(3) ? measure_as<3>(part) : Distance{}},
                    bytes};
  });
  Distances all;
  for (const Distances& part : parts) {
    all.bytes += part.bytes;
    for (std::size_t type = 0; type < kTypes; ++type) {
      Distance& sum = all.by_type.at(type);
      const Distance& more = part.by_type.at(type);
      sum = {std::max(sum.largest, more.largest),        std::max(sum.scale, more.scale), sum.elements + more.elements,
             sum.coarse_elements + more.coarse_elements, sum.growth + more.growth,        sum.squares + more.squares};
    }
  }
  return all;
}

void NoiseGauge::add_good(const Run& run) {
  add_measured(measure(run));
  add_recording(run);
}

void NoiseGauge::add_measured(const Distances& distances) {
  most_bytes_ = std::max(most_bytes_, distances.bytes);
  for (std::size_t type = 0; type < kTypes; ++type) {
    Distance& most = most_.at(type);
    const Distance& distance = distances.by_type.at(type);
    most = {std::max(most.largest, distance.largest), std::max(most.scale, distance.scale),
            std::max(most.elements, distance.elements), std::max(most.coarse_elements, distance.coarse_elements),
            std::max(most.growth, std::abs(distance.growth))};
  }
}

std::optional<std::size_t> NoiseGauge::rounding_type() const {
  for (std::size_t type = 0; type < kTypes; ++type)
    if (is_rounding(type)) return type;
  return std::nullopt;
}

double NoiseGauge::most_noise(std::size_t type) { return kFloatTypes.at(type).most_noise; }

void NoiseGauge::add_recording(const Run& run) {
  for (auto& entry : ranges_) {
    ElementRanges& ranges = entry.second;
    for (const Part& part : run) ranges.add_piece(part.address);
    parallel_for(run.size(), [&](std::size_t i) { ranges.widen(run[i].address, run[i].reference, run[i].bytes); });
  }
}

bool NoiseGauge::is_rounding(std::size_t type) const {
  const Distance& spread = most_.at(type);
  if (!may_be(type) || !varies() || spread.largest > spread.scale * kFloatTypes.at(type).most_noise) return false;
  if (guess_.is_stated()) return true;
  // The low half of a small integer can pass for a 16-bit float.
  if (kFloatTypes.at(type).bits == 16 && most_[kF32].scale < std::numeric_limits<float>::min()) return false;
  // When upper halves often change, each half is an element of its own.
  const bool is_too_wide = kFloatTypes.at(type).bits > 16 && spread.coarse_elements * 4 > spread.elements;
  return !is_too_wide && is_plausible(spread.scale);
}

bool NoiseGauge::is_near(std::size_t type, const Distance& result) const {
  const Distance& good = most_.at(type);
  // A large element may have kept still in every good run, and still round the other way now.
  const double spread = std::max(good.largest, result.scale * kFloatTypes.at(type).epsilon);
  // In 16 bits, an error of 1% is a step or two, as rounding is. But rounding goes both ways.
  const bool is_biased = kFloatTypes.at(type).bits == 16 &&
                         std::abs(result.growth) > kAllowedMultiple * std::max(good.growth, std::sqrt(result.squares));
  return std::isfinite(result.largest) && result.largest <= kAllowedMultiple * spread && !is_biased;
}

NoiseGauge::Judgement NoiseGauge::judge_elements(std::size_t type, const Run& result, std::uint64_t varying,
                                                 bool is_other_code) const {
  constexpr double kOwnSpreads = 4;
  constexpr std::uint64_t kVaryingForEachOutlier = 16;
  constexpr std::uint64_t kSpareElements = 8;
  const FloatType& floats = kFloatTypes.at(type);
  Judgement judgement;
  std::uint64_t new_values = 0;
  const auto visit = [&](std::uint64_t address, std::uint64_t bits, ElementRanges::Range range) {
    ++new_values;
    const double value = value_of(floats.type, bits);
    const double low = value_of(floats.type, range.low);
    const double high = value_of(floats.type, range.high);
    if (steps_between(floats.type, bits, value < low ? range.low : range.high) > kFewUlp &&
        std::max(low - value, value - high) > kOwnSpreads * (high - low))
      judgement.outliers.push_back(address);
  };
  for (const auto& [address, reference, bytes] : result)
    ranges_.at(floats.bits).each_outside(address, reference, bytes, visit);
  if (judgement.outliers.size() > varying / kVaryingForEachOutlier ||
      (is_other_code && new_values > most_.at(type).elements + kSpareElements))
    return {Finding::beyond};
  std::ranges::sort(judgement.outliers);
  return judgement;
}

NoiseGauge::Judgement NoiseGauge::judge(const Run& result, bool is_other_code) const {
  if (!varies()) return {Finding::beyond};
  const Distances distances = measure(result);
  bool is_beyond = false;
  for (std::size_t type = 0; type < kTypes; ++type) {
    if (!is_rounding(type)) continue;
    // One large sum must not make rounding of a race among small values.
    const FloatType& floats = kFloatTypes.at(type);
    std::uint64_t varying = 0;
    std::uint64_t wide = 0;
    ranges_.at(floats.bits).each_that_varies([&](ElementRanges::Range range) {
      const double low = value_of(floats.type, range.low);
      const double high = value_of(floats.type, range.high);
      ++varying;
      wide += high - low > floats.most_noise * std::max(-low, high);
    });
    if (floats.bits > 16 && 2 * wide > varying) continue;
    Judgement judgement = is_near(type, distances.by_type.at(type))
                              ? judge_elements(type, result, varying, is_other_code)
                              : Judgement{Finding::beyond};
    // An f32 that varies beside one that does not also reads as the low half of an f64.
    is_beyond = judgement.finding == Finding::beyond;
    if (!is_beyond || floats.bits != 64 || part_of(guess_.type) != ElementType::f32) return judgement;
  }
  // Sums that cancel vary by more than their own size, and still only by so much.
  for (std::size_t type = 0; type < kTypes && is_other_code && guess_.is_stated(); ++type)
    is_beyond |= may_be(type) && distances.by_type.at(type).largest > kAllowedMultiple * most_.at(type).largest;
  return {!is_beyond && distances.bytes <= kAllowedMultiple * most_bytes_ ? Finding::large : Finding::beyond};
}

bool NoiseGauge::varies_no_more_than(const NoiseGauge& other) const {
  for (std::size_t type = 0; type < kTypes; ++type)
    if (other.is_rounding(type))
      return most_.at(type).elements <= 2 * other.most_.at(type).elements &&
             most_.at(type).largest <= kAllowedMultiple * other.most_.at(type).largest;
  return most_bytes_ <= 2 * other.most_bytes_;
}

}  // namespace reprise::diff
