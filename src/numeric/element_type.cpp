#include "numeric/element_type.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::numeric {

using enum ElementType;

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
