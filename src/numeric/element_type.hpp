#pragma once

// The number formats that a buffer's elements can have.

#include <array>
#include <string>

#include "base/bytes.hpp"
#include "base/fields.hpp"

namespace reprise::numeric {

// clang-format off
enum class ElementType {
  f64, f32, f16, bf16, f8e4m3, f8e5m2, c128, c64, i64, i32, i16, i8, u64, u32, u16, u8, boolean, bytes
};
constexpr std::array<std::string_view, 18> enum_names(ElementType /*unused*/) {
  return {"f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "c128", "c64", "i64", "i32", "i16", "i8", "u64", "u32",
          "u16", "u8", "bool", "bytes"};
}

constexpr unsigned size_of(ElementType type) {
  return std::array{8, 4, 2, 2, 1, 1, 16, 8, 8, 4, 2, 1, 8, 4, 2, 1, 1, 1}[static_cast<std::size_t>(type)];
}
// clang-format on

constexpr bool is_floating(ElementType type) { return type <= ElementType::c64; }
constexpr bool is_complex(ElementType type) { return type == ElementType::c128 || type == ElementType::c64; }
constexpr bool is_signed_integer(ElementType type) { return type >= ElementType::i64 && type <= ElementType::i8; }

// The type of each half of a complex number. Any other type is its own.
constexpr ElementType part_of(ElementType type) {
  return type == ElementType::c128 ? ElementType::f64 : type == ElementType::c64 ? ElementType::f32 : type;
}

// The shortest text that reads back as the same value.
std::string value_text(ElementType type, const std::byte* element);

// Also takes the names of NumPy, PyTorch and C. Throws an Error that lists the types.
ElementType parse_element_type(std::string_view text);

}  // namespace reprise::numeric
