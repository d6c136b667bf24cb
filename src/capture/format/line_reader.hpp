#pragma once

#include <charconv>

#include "base/json.hpp"

namespace reprise::capture {

inline constexpr int kDeepestLine = 8;

// Reads a line of JSON straight into a struct, as decode() would from its tree. Building that tree was over half of the
// time of a diff. Throws an Error.
class LineReader {
 public:
  explicit LineReader(std::string_view text) : rest_{text} {}

  // Calls visit(key) for each member, which must read or skip its value. False to stop.
  template <class Visit>
  void each_member(const Visit& visit) {
    each_item('{', '}', [&] {
      const std::string_view key = raw_string();
      expect(':');
      return visit(key);
    });
  }

  template <class T>
  void read(T& value) {
    using namespace json_detail;
    if constexpr (Described<T>) {
      each_member([&](std::string_view key) {
        return read_field(value, key, std::make_index_sequence<kKeys<T>.size()>{}) || (skip(), true);
      });
    } else if constexpr (Optional<T>) {
      read(value.emplace());
    } else if constexpr (std::same_as<T, std::string>) {
      value = text();
    } else if constexpr (std::same_as<T, Bytes>) {
      value = bytes();
    } else if constexpr (std::same_as<T, Hash>) {
      value = load<Hash>(bytes());
    } else if constexpr (std::is_enum_v<T>) {
      const auto names = enum_names(value);
      const std::string_view name = raw_string();
      if (std::ranges::count(names, name) == 0) fail("unknown value {}", json_text(name));
      value = static_cast<T>(std::ranges::find(names, name) - names.begin());
    } else if constexpr (std::same_as<T, bool>) {
      const std::string_view truth = word();
      if (truth != "true" && truth != "false") fail("expected true or false");
      value = truth == "true";
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::string_view digits = word();
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
      if (error != std::errc{} || end != digits.end()) fail("a number is out of range");
    } else {
      read_list(value);
    }
  }

  void skip();
  void expect_end();

 private:
  template <class T, std::size_t... kIndex>
  bool read_field(T& object, std::string_view key, std::index_sequence<kIndex...> /*unused*/) {
    constexpr const auto& kNames = json_detail::kKeys<T>;
    return ((key.size() == kNames[kIndex].size() && key == kNames[kIndex] &&
             (read(std::get<kIndex>(object.fields())), true)) ||
            ...);
  }

  template <class List>
  void read_list(List& list) {
    std::size_t count = 0;
    each_item('[', ']', [&] {
      if constexpr (json_detail::Growable<List>) list.resize(count + 1);
      if (count == list.size()) fail("expected a list of {}", list.size());
      return read(list[count++]), true;
    });
    if (count != list.size()) fail("expected a list of {}", list.size());
  }

  template <class Visit>
  void each_item(char open, char close, const Visit& visit) {
    expect(open);
    if (++depth_ > kDeepestLine) fail("it is nested deeper than {}", kDeepestLine);
    if (!take(close)) {
      do {
        if (!visit()) return;
      } while (take(','));
      expect(close);
    }
    --depth_;
  }

  char peek();
  bool take(char wanted) { return peek() == wanted && (rest_.remove_prefix(1), true); }
  void expect(char wanted);
  std::string_view word();
  // Between its quotes, with its escapes.
  std::string_view raw_string();
  std::string text();
  Bytes bytes();

  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace reprise::capture
