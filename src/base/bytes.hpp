#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

static_assert(std::endian::native == std::endian::little, "captures and GPU memory are read as native integers");

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span{text}); }
inline std::string_view text_of(ByteView bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }
inline void append(Bytes& to, ByteView more) { to.insert(to.end(), more.begin(), more.end()); }

template <class T>
ByteView object_bytes(const T& object) {
  return std::as_bytes(std::span{&object, 1});
}

// Throws an Error when the range does not lie inside `bytes`.
ByteView slice(ByteView bytes, std::uint64_t offset, std::uint64_t size);

template <class T>
T load(ByteView bytes, std::uint64_t offset = 0) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

template <class T>
void store(std::span<std::byte> bytes, std::uint64_t offset, const T& value) {
  slice(bytes, offset, sizeof value);
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

std::string to_hex(ByteView bytes);
std::optional<Bytes> from_hex(std::string_view digits);

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) { return value / unit * unit; }
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) { return round_down(value + unit - 1, unit); }

}  // namespace reprise
