#pragma once

// What an element's bits mean, for a type that is not complex. All inline, since loops over gigabytes call it.

#include <cmath>
#include <limits>

#include "numeric/element_type.hpp"

namespace reprise::numeric {

// Calls visit(type) with the type as a constant, so that its body is compiled once for each.
template <std::size_t kIndex = 0, class Visit>
auto with_constant(ElementType type, const Visit& visit) {
  if constexpr (kIndex + 1 < enum_names(ElementType{}).size())
    if (static_cast<std::size_t>(type) != kIndex) return with_constant<kIndex + 1>(type, visit);
  return visit(std::integral_constant<ElementType, static_cast<ElementType>(kIndex)>{});
}

constexpr unsigned mantissa_bits(ElementType type) {
  return std::array{52, 23, 10, 7, 3, 2}.at(static_cast<std::size_t>(type));
}

constexpr std::uint64_t sign_bit(ElementType type) { return std::uint64_t{1} << (8 * size_of(type) - 1); }

[[gnu::always_inline]] inline std::uint64_t bits_at(ElementType type, const std::byte* element) {
  const auto read = [&](auto word) { return std::memcpy(&word, element, sizeof word), std::uint64_t{word}; };
  const unsigned size = size_of(type);
  return size == 2   ? read(std::uint16_t{})
         : size == 4 ? read(std::uint32_t{})
         : size == 8 ? read(std::uint64_t{})
                     : read(std::uint8_t{});
}

constexpr std::int64_t sign_extended(ElementType type, std::uint64_t bits) {
  return static_cast<std::int64_t>((bits ^ sign_bit(type)) - sign_bit(type));
}

// A narrow float's bits, put in those of a double, are the same number but for the bias of the exponent.
[[gnu::always_inline]] inline double value_of(ElementType type, std::uint64_t bits) {
  using enum ElementType;
  using Limits = std::numeric_limits<double>;
  if (type == f64) return std::bit_cast<double>(bits);
  if (type == f32 || type == bf16)
    return std::bit_cast<float>(static_cast<std::uint32_t>(type == f32 ? bits : bits << 16));
  if (!is_floating(type))
    return is_signed_integer(type) ? static_cast<double>(sign_extended(type, bits)) : static_cast<double>(bits);
  const std::uint64_t sign = (bits & sign_bit(type)) << (64 - 8 * size_of(type));
  const std::uint64_t rest = (bits & (sign_bit(type) - 1)) << (type == f8e5m2 ? 8 : 0);
  // e4m3 has no infinity, and one NaN of each sign.
  const double magnitude = type == f8e4m3
                               ? (rest == 0x7f ? Limits::quiet_NaN() : std::bit_cast<double>(rest << 49) * 0x1p1016)
                           : rest > 0x7c00  ? Limits::quiet_NaN()
                           : rest == 0x7c00 ? Limits::infinity()
                           : rest < 0x400   ? static_cast<int>(rest) * 0x1p-24  // arithmetic on subnormals is slow
                                            : std::bit_cast<double>(rest << 42) * 0x1p1008;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) | sign);
}

// How many steps from one representable value to the next lie between two finite ones. The two zeros count as one.
[[gnu::always_inline]] inline std::uint64_t steps_between(ElementType type, std::uint64_t first, std::uint64_t second) {
  const std::uint64_t sign = sign_bit(type);
  const auto rank_of = [&](std::uint64_t bits) {
    if (!is_floating(type)) return is_signed_integer(type) ? bits ^ sign : bits;
    const std::uint64_t if_negative = 0 - (bits >> (8 * size_of(type) - 1));  // signs are too random to branch on
    return sign + (((bits & ~sign) ^ if_negative) - if_negative);
  };
  const std::uint64_t from = rank_of(first);
  const std::uint64_t to = rank_of(second);
  return std::max(from, to) - std::min(from, to);
}

inline unsigned nonzero_bytes(std::uint64_t word) {
  constexpr std::uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  const std::uint64_t flags = ((((word & kLow) + kLow) | word) & ~kLow) >> 7;
  return (flags * 0x0101010101010101) >> 56;
}

// Zero, or a normal number of a size that integers read as floats seldom have.
inline bool is_plausible_float(ElementType type, double value) {
  using enum ElementType;
  const double least = type == f64 ? 1e-100 : type == f16 || type == f8e5m2 ? 0x1p-14 : type == f8e4m3 ? 0x1p-6 : 1e-30;
  return value == 0 || (std::abs(value) >= least && std::abs(value) < (type == f64 ? 1e100 : 1e30));
}

// The NaNs that arithmetic and libraries make. Other bits that read as NaN are more often not floats at all.
inline bool is_usual_nan(ElementType type, std::uint64_t bits) {
  const std::uint64_t sign = sign_bit(type);
  const std::uint64_t quiet = sign - (std::uint64_t{1} << (mantissa_bits(type) - 1));
  if (!std::isnan(value_of(type, bits))) return false;
  // A GPU's own NaN is all ones, and gains zeros when it is widened.
  const auto is_from = [&](ElementType narrow) {
    return size_of(narrow) < size_of(type) &&
           bits == sign - (std::uint64_t{1} << (mantissa_bits(type) - mantissa_bits(narrow)));
  };
  return bits == sign - 1 || (bits & ~sign) == quiet || is_from(ElementType::f32) || is_from(ElementType::f16) ||
         is_from(ElementType::bf16);
}

}  // namespace reprise::numeric
