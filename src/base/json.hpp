#pragma once

// JSON for structs that have REPRISE_FIELDS. Empty members are left out, and absent keys keep their defaults.

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/fields.hpp"
#include "base/hash.hpp"

namespace reprise {

using Json = nlohmann::ordered_json;

// One line. Bytes that are not UTF-8, as a command line may hold, become U+FFFD.
inline std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

namespace json_detail {

template <class T>
concept Described = requires {
  T::kFieldNames;
};
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept Mapping = std::same_as<T, std::map<std::string, typename T::mapped_type>>;
template <class T>
concept Growable = requires(T list) {
  list.resize(0);
};
template <class T>
concept Emptiable = requires(T list) {
  list.empty();
};

template <class T>
inline constexpr auto kKeys = [] {
  std::string_view names = T::kFieldNames;
  std::array<std::string_view, std::ranges::count(T::kFieldNames, ',') + 1> keys;
  for (std::string_view& key : keys) {
    const std::size_t comma = std::min(names.find(','), names.size());
    key = names.substr(0, comma);
    if constexpr (requires { T::kStoredAs; }) key = key == T::kStoredAs.first ? T::kStoredAs.second : key;
    names.remove_prefix(std::min(comma + 2, names.size()));
  }
  return keys;
}();

template <class T, class Visit>
void each_field(T& object, const Visit& visit) {
  auto key = kKeys<std::remove_const_t<T>>.begin();
  std::apply([&](auto&... members) { (visit(*key++, members), ...); }, object.fields());
}

template <class T>
bool is_absent(const T& value) {
  if constexpr (Optional<T>) return !value.has_value();
  if constexpr (Emptiable<T>) return value.empty();
  return false;
}

}  // namespace json_detail

template <class T>
Json encode(const T& value) {
  using namespace json_detail;
  if constexpr (Described<T>) {
    Json object = Json::object();
    each_field(value, [&](std::string_view key, const auto& member) {
      if (!is_absent(member)) object[std::string{key}] = encode(member);
    });
    return object;
  } else if constexpr (std::same_as<T, Hash>) {
    return to_hex(object_bytes(value));
  } else if constexpr (std::same_as<T, Bytes>) {
    return to_hex(value);
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (Optional<T>) {
    return value ? encode(*value) : Json{};
  } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string> || Mapping<T>) {
    return value;
  } else {
    Json list = Json::array();
    for (const auto& element : value) list.push_back(encode(element));
    return list;
  }
}

// Throws an Error or a Json::exception when the JSON does not fit the type.
template <class T>
void decode(const Json& json, T& value) {
  using namespace json_detail;
  if constexpr (Described<T>) {
    if (!json.is_object()) fail("expected an object");
    each_field(value, [&](std::string_view key, auto& member) {
      if (const auto found = json.find(std::string{key}); found != json.end()) decode(*found, member);
    });
  } else if constexpr (std::same_as<T, Hash>) {
    Bytes bytes;
    decode(json, bytes);
    value = load<Hash>(bytes);
  } else if constexpr (std::same_as<T, Bytes>) {
    auto bytes = from_hex(json.get_ref<const std::string&>());
    if (!bytes) fail("expected hexadecimal digits");
    value = std::move(*bytes);
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = enum_names(value);
    const auto found = std::ranges::find(names, json.get_ref<const std::string&>());
    if (found == names.end()) fail("unknown value {}", json_text(json));
    value = static_cast<T>(found - names.begin());
  } else if constexpr (Optional<T>) {
    decode(json, value.emplace());
  } else if constexpr (std::is_integral_v<T> && !std::same_as<T, bool>) {
    const bool fits = json.is_number_unsigned()
                          ? std::in_range<T>(json.get<std::uint64_t>())
                          : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
    if (!fits) fail("a number is out of range");
    value = json.get<T>();
  } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string> || Mapping<T>) {
    json.get_to(value);
  } else {
    if constexpr (Growable<T>) value.resize(json.size());
    if (!json.is_array() || json.size() != value.size()) fail("expected a list of {}", value.size());
    for (std::size_t i = 0; i < value.size(); ++i) decode(json[i], value[i]);
  }
}

template <class T>
T decoded(const Json& json) {
  T value;
  decode(json, value);
  return value;
}

}  // namespace reprise
