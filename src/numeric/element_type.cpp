#include "numeric/element_type.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise::numeric {
namespace {

using enum ElementType;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double from_f32(std::uint64_t bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }

// A narrow float's bits, put in those of a double, are the same number but for the bias of the exponent.
double from_f16(std::uint64_t bits) {
  const std::uint64_t rest = bits & 0x7fff;
  const double magnitude = rest > 0x7c00    ? kNan
                           : rest == 0x7c00 ? std::numeric_limits<double>::infinity()
                                            : std::bit_cast<double>(rest << 42) * 0x1p1008;
  return bits & 0x8000 ? -magnitude : magnitude;
}

// It has no infinity, and one NaN of each sign.
double from_e4m3(std::uint64_t bits) {
  const std::uint64_t rest = bits & 0x7f;
  const double magnitude = rest == 0x7f ? kNan : std::bit_cast<double>(rest << 49) * 0x1p1016;
  return bits & 0x80 ? -magnitude : magnitude;
}

std::uint64_t sign_bit(ElementType type) { return std::uint64_t{1} << (8 * size_of(type) - 1); }

// Rises by one from each value to the next.
std::uint64_t rank_of(ElementType type, std::uint64_t bits) {
  const std::uint64_t sign = sign_bit(type);
  if (is_floating(type)) return bits & sign ? sign - (bits ^ sign) : sign + bits;
  return is_signed_integer(type) ? bits ^ sign : bits;
}

}  // namespace

std::int64_t sign_extended(ElementType type, std::uint64_t bits) {
  return static_cast<std::int64_t>((bits ^ sign_bit(type)) - sign_bit(type));
}

double value_of(ElementType type, std::uint64_t bits) {
  switch (type) {
    case f64:
      return std::bit_cast<double>(bits);
    case f32:
      return from_f32(bits);
    case bf16:
      return from_f32(bits << 16);
    case f16:
      return from_f16(bits);
    case f8e5m2:
      return from_f16(bits << 8);
    case f8e4m3:
      return from_e4m3(bits);
    default:
      return is_signed_integer(type) ? static_cast<double>(sign_extended(type, bits)) : static_cast<double>(bits);
  }
}

std::uint64_t steps_between(ElementType type, std::uint64_t first, std::uint64_t second) {
  const std::uint64_t from = rank_of(type, first);
  const std::uint64_t to = rank_of(type, second);
  return std::max(from, to) - std::min(from, to);
}

bool is_plausible_float(ElementType type, double value) {
  const double least = type == f64 ? 1e-100 : type == f16 || type == f8e5m2 ? 0x1p-14 : type == f8e4m3 ? 0x1p-6 : 1e-30;
  return value == 0 || (std::abs(value) >= least && std::abs(value) < (type == f64 ? 1e100 : 1e30));
}

bool is_usual_nan(ElementType type, std::uint64_t bits) {
  const std::uint64_t sign = sign_bit(type);
  const std::uint64_t quiet = sign - (std::uint64_t{1} << (mantissa_bits(type) - 1));
  return std::isnan(value_of(type, bits)) && (bits == sign - 1 || (bits & ~sign) == quiet);
}

std::string value_text(ElementType type, const std::byte* element) {
  if (is_complex(type)) {
    const std::string imaginary = value_text(part_of(type), element + size_of(type) / 2);
    return fmt::format("{}{}{}i", value_text(part_of(type), element), imaginary.starts_with('-') ? "" : "+", imaginary);
  }
  const std::uint64_t bits = bits_at(type, element);
  if (type == bytes) return fmt::format("{:#04x}", bits);
  if (!is_floating(type))
    return is_signed_integer(type) ? std::to_string(sign_extended(type, bits)) : std::to_string(bits);
  const double value = value_of(type, bits);
  if (std::isnan(value)) return "nan";
  return type == f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

ElementType parse_element_type(std::string_view text) {
  // clang-format off
  static const std::map<std::string, ElementType, std::less<>> other_names{
      {"float64", f64}, {"fp64", f64}, {"double", f64}, {"float32", f32}, {"fp32", f32}, {"float", f32},
      {"float16", f16}, {"fp16", f16}, {"half", f16}, {"bfloat16", bf16},
      {"float8_e4m3fn", f8e4m3}, {"float8_e4m3", f8e4m3}, {"fp8_e4m3", f8e4m3}, {"e4m3", f8e4m3},
      {"float8_e5m2", f8e5m2}, {"fp8_e5m2", f8e5m2}, {"e5m2", f8e5m2}, {"complex128", c128}, {"complex64", c64},
      {"int64", i64}, {"long", i64}, {"int32", i32}, {"int", i32}, {"int16", i16}, {"int8", i8},
      {"uint64", u64}, {"uint32", u32}, {"uint16", u16}, {"uint8", u8}};
  // clang-format on
  std::string name = lowercase(trimmed(text));
  for (const std::string_view module : {"torch.", "np.", "numpy."})
    if (name.starts_with(module)) name.erase(0, module.size());
  const auto names = enum_names(ElementType{});
  if (const auto* found = std::ranges::find(names, name); found != names.end())
    return static_cast<ElementType>(found - names.begin());
  if (const auto found = other_names.find(name); found != other_names.end()) return found->second;
  std::string choices;
  for (const std::string_view choice : names) choices += fmt::format("{}{}", choices.empty() ? "" : ", ", choice);
  fail("'{}' is not an element type; type one of {}", text, choices);
}

}  // namespace reprise::numeric
