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

// The rest take a type that is not complex, and an element's bits.

constexpr unsigned mantissa_bits(ElementType type) {
  return std::array{52, 23, 10, 7, 3, 2}.at(static_cast<std::size_t>(type));
}

inline std::uint64_t bits_at(ElementType type, const std::byte* element) {
  const auto read = [&](auto word) { return std::memcpy(&word, element, sizeof word), std::uint64_t{word}; };
  const unsigned size = size_of(type);
  return size == 2   ? read(std::uint16_t{})
         : size == 4 ? read(std::uint32_t{})
         : size == 8 ? read(std::uint64_t{})
                     : read(std::uint8_t{});
}

double value_of(ElementType type, std::uint64_t bits);
std::int64_t sign_extended(ElementType type, std::uint64_t bits);
// How many steps from one representable value to the next lie between two finite ones. The two zeros count as one.
std::uint64_t steps_between(ElementType type, std::uint64_t first, std::uint64_t second);
// Zero, or a normal number of a size that integers read as floats seldom have.
bool is_plausible_float(ElementType type, double value);
// The NaNs that arithmetic and libraries make. Other bits that read as NaN are more often not floats at all.
bool is_usual_nan(ElementType type, std::uint64_t bits);

// The shortest text that reads back as the same value. Complex types too.
std::string value_text(ElementType type, const std::byte* element);

// Also takes the names of NumPy, PyTorch and C. Throws an Error that lists the types.
ElementType parse_element_type(std::string_view text);

}  // namespace reprise::numeric
