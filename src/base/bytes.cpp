#include "base/bytes.hpp"

#include <charconv>

#include "base/error.hpp"

namespace reprise {

ByteView slice(ByteView bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    fail("{} bytes at offset {} lie past the end, at {}", size, offset, bytes.size());
  return bytes.subspan(offset, size);
}

std::string to_hex(ByteView bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits(2 * bytes.size(), '0');
  for (auto next = digits.begin(); const std::byte byte : bytes) {
    *next++ = kDigits[static_cast<int>(byte) >> 4];
    *next++ = kDigits[static_cast<int>(byte) & 15];
  }
  return digits;
}

std::optional<Bytes> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  Bytes bytes(digits.size() / 2);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const char* pair = &digits[2 * i];
    if (std::from_chars(pair, pair + 2, reinterpret_cast<std::uint8_t&>(bytes[i]), 16).ptr != pair + 2)
      return std::nullopt;
  }
  return bytes;
}

}  // namespace reprise
