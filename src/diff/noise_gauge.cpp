#include "diff/noise_gauge.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "numeric/arithmetic.hpp"

namespace reprise::diff {
namespace {

using numeric::ElementType;

struct FloatType {
  ElementType type;
  unsigned bits;
  double epsilon;
  double most_noise;  // relative to the largest value that varies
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

// The aligned 8 bytes at `offset`, with zeros for those that lie outside the view.
std::uint64_t group_at(ByteView bytes, std::int64_t offset) {
  if (offset >= 0 && offset + 8 <= std::ssize(bytes)) return load<std::uint64_t>(bytes, offset);
  const std::int64_t start = std::max<std::int64_t>(offset, 0);
  const std::int64_t end = std::min(offset + 8, static_cast<std::int64_t>(bytes.size()));
  std::uint64_t group = 0;
  std::memcpy(reinterpret_cast<std::byte*>(&group) + (start - offset), &bytes[start], end - start);
  return group;
}

}  // namespace

void NoiseGauge::measure(Distances& distances, std::uint64_t address, ByteView reference, ByteView other) {
  const auto size = static_cast<std::int64_t>(reference.size());
  for (std::int64_t offset = -static_cast<std::int64_t>(address % 8); offset < size; offset += 8) {
    const std::uint64_t first_group = group_at(reference, offset);
    const std::uint64_t second_group = group_at(other, offset);
    if (first_group == second_group) continue;
    for (unsigned shift = 0; shift < 64; shift += 8)
      distances.bytes += ((first_group ^ second_group) >> shift & 0xff) != 0;

    for (std::size_t index = 0; index < kTypes; ++index) {
      const FloatType& type = kFloatTypes.at(index);
      Distance& distance = distances.by_type.at(index);
      const std::uint64_t mask = ~std::uint64_t{0} >> (64 - type.bits);
      for (unsigned shift = 0; shift < 64; shift += type.bits) {
        const std::uint64_t first = first_group >> shift & mask;
        const std::uint64_t second = second_group >> shift & mask;
        if (first == second) continue;
        const double value = value_of(type.type, first);
        const double change = value_of(type.type, second) - value;
        const double apart = std::abs(change);
        distance.growth += value < 0 ? -change : change;
        distance.squares += change * change;
        distance.largest =
            std::isfinite(apart) ? std::max(distance.largest, apart) : std::numeric_limits<double>::infinity();
        distance.scale = std::max(distance.scale, std::abs(value));
        ++distance.elements;
        distance.coarse_elements += (std::max(first, second) - std::min(first, second)) >> (type.bits / 2 - 1) != 0;
      }
    }
  }
}

void NoiseGauge::add_recording(std::uint64_t address, ByteView reference, ByteView recorded) {
  measure(recording_, address, reference, recorded);
}

void NoiseGauge::add_replay(std::uint64_t address, ByteView reference, ByteView replayed) {
  measure(replays_, address, reference, replayed);
}

void NoiseGauge::end_replay() {
  most_bytes_ = std::max(most_bytes_, std::exchange(replays_.bytes, 0));
  for (std::size_t type = 0; type < kTypes; ++type)
    most_growth_.at(type) =
        std::max(most_growth_.at(type), std::abs(std::exchange(replays_.by_type.at(type).growth, 0)));
}

// In 16 bits, an error of 1% is a step or two, as rounding is. But rounding goes both ways.
bool NoiseGauge::is_biased(std::size_t type) const {
  const Distance& recorded = recording_.by_type.at(type);
  return kFloatTypes.at(type).bits == 16 &&
         std::abs(recorded.growth) > kAllowedMultiple * std::max(most_growth_.at(type), std::sqrt(recorded.squares));
}

bool NoiseGauge::is_rounding(std::size_t type) const {
  const Distance& spread = replays_.by_type.at(type);
  if (guess_.is_stated())
    return part_of(guess_.type) == kFloatTypes.at(type).type && varies() &&
           spread.largest <= spread.scale * kFloatTypes.at(type).most_noise;
  // The low half of a small integer can pass for a 16-bit float.
  if (kFloatTypes.at(type).bits == 16 && replays_.by_type[kF32].scale < std::numeric_limits<float>::min()) return false;
  // When upper halves often change, each half is an element of its own.
  const bool is_too_wide = kFloatTypes.at(type).bits > 16 && spread.coarse_elements * 4 > spread.elements;
  return !is_too_wide && is_plausible(spread.scale) && spread.largest <= spread.scale * kFloatTypes.at(type).most_noise;
}

NoiseGauge::Finding NoiseGauge::finding() const {
  for (std::size_t type = 0; type < kTypes; ++type) {
    if (!is_rounding(type)) continue;
    const Distance& recorded = recording_.by_type.at(type);
    // A large element may have kept still in every replay, and still round the other way in the recording.
    const double spread = std::max(replays_.by_type.at(type).largest, recorded.scale * kFloatTypes.at(type).epsilon);
    const bool is_near = std::isfinite(recorded.largest) && recorded.largest <= kAllowedMultiple * spread;
    return is_near && !is_biased(type) ? Finding::rounding : Finding::beyond;
  }
  return recording_.bytes <= kAllowedMultiple * most_bytes_ ? Finding::large : Finding::beyond;
}

}  // namespace reprise::diff
