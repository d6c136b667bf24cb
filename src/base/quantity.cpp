#include "base/quantity.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "base/error.hpp"

namespace reprise {
namespace {

// A number times its unit, if the text is one and the product lies from 1 to `limit`.
std::optional<std::uint64_t> scaled(std::string_view text, const std::map<std::string, double>& units, double limit) {
  text = trimmed(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const auto unit = units.find(lowercase(trimmed({end, text.end()})));
  if (error != std::errc{} || unit == units.end()) return std::nullopt;
  const double value = std::round(number * unit->second);
  if (!(value >= 1 && value <= limit)) return std::nullopt;
  return static_cast<std::uint64_t>(value);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return lower;
}

std::uint64_t parse_size(std::string_view text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  double power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    ++power;
    units[prefix] = units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  if (const auto bytes = scaled(text, units, 0x1p62)) return *bytes;
  fail("'{}' is not a size; type one above zero, such as 2G, 2GiB or 500mb", text);
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr double kYear = 365 * 24 * 3.6e6;
  const std::map<std::string, double> units{{"ms", 1},  {"", 1e3},    {"s", 1e3},  {"sec", 1e3},
                                            {"m", 6e4}, {"min", 6e4}, {"h", 3.6e6}};
  if (const auto count = scaled(text, units, kYear)) return std::chrono::milliseconds{*count};
  fail("'{}' is not a time; type one from 1ms to a year, such as 30s, 500ms or 2m", text);
}

std::uint64_t parse_count(std::string_view text) {
  const std::string_view digits = trimmed(text);
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc{} || end != digits.end()) fail("'{}' is not a count; type a whole number such as 20", text);
  return count;
}

std::uint32_t parse_index(std::string_view text) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(parse_count(text), INT32_MAX));
}

std::array<std::uint32_t, 3> parse_dimensions(std::string_view text) {
  std::array<std::uint32_t, 3> dimensions{1, 1, 1};
  std::string_view rest = text;
  for (std::uint32_t& dimension : dimensions) {
    const std::size_t separator = rest.find_first_of(",xX");
    const std::string_view digits = trimmed(rest.substr(0, separator));
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), dimension);
    if (error != std::errc{} || end != digits.end() || dimension == 0) break;
    if (separator == std::string_view::npos) return dimensions;
    rest.remove_prefix(separator + 1);
  }
  fail("'{}' is not a shape; type up to three whole numbers above zero, such as 256, 16,16 or 8x8x4", text);
}

std::uint64_t product(const std::array<std::uint32_t, 3>& dimensions) {
  std::uint64_t all = 0;
  return __builtin_mul_overflow(std::uint64_t{dimensions[0]} * dimensions[1], dimensions[2], &all) ? UINT64_MAX : all;
}

double parse_percentage(std::string_view text) {
  // The sign is needed: 0.05 could mean 5% as well as 0.05%.
  if (const auto millionths = scaled(text, {{"%", 1e4}}, 1e9)) return static_cast<double>(*millionths) / 1e6;
  fail("'{}' is not a percentage; type one above zero, such as 5% or 2.5%", text);
}

std::string dimensions_text(const std::array<std::uint32_t, 3>& dimensions) {
  const auto [x, y, z] = dimensions;
  return z != 1 ? fmt::format("{}x{}x{}", x, y, z) : y != 1 ? fmt::format("{}x{}", x, y) : std::to_string(x);
}

std::string cuda_version_text(std::uint32_t version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_duration(std::chrono::milliseconds duration) {
  return fmt::format("{:g} s", std::chrono::duration<double>{duration}.count());
}

std::string counted(std::uint64_t count, std::string_view noun) {
  const char* plural = noun.ends_with("ch") || noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

}  // namespace reprise
