#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>

// Lists a struct's members once, for both reading and writing it as JSON (base/json.hpp). A member's name is its key.
#define REPRISE_FIELDS(...)                                     \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }

// Gives one member another key.
#define REPRISE_STORED_AS(member, key) \
  static constexpr std::pair<std::string_view, std::string_view> kStoredAs{#member, key};

namespace reprise {

// An enum is written by name: it comes with a function enum_names(Enum) that lists them in order.
template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_names(value).at(static_cast<std::size_t>(value));
}

}  // namespace reprise
