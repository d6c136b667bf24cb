#include "import/ocelot_text.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/shell.hpp"

namespace reprise::imported {
namespace {

using nlohmann::json;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_{text} {}

  json document() {
    if (text_.starts_with("\xef\xbb\xbf")) at_ = 3;
    if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) fail("it is in UTF-16; save it as UTF-8");
    if (peek() != '{') fail("it does not start with '{{', so it is no Ocelot checkpoint; name a .trace file");
    json root = value(0);
    if (peek(); at_ != text_.size()) refuse("the end of the file");
    return root;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    constexpr std::size_t kShown = 20;
    if (at_ == text_.size()) fail("it is cut short; copy it again");
    const std::string_view found = text_.substr(at_, kShown);
    fail("line {}: expected {}, and found '{}'", 1 + std::ranges::count(text_.substr(0, at_), '\n'), expected,
         printable(found.substr(0, found.find_first_of("\r\n"))));
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ == text_.size() ? '\0' : text_[at_];
  }

  bool takes(char mark) {
    const bool is_next = peek() == mark;
    at_ += is_next;
    return is_next;
  }

  // From after the opening mark.
  template <class Item>
  void each_item(char close, const Item& item) {
    while (!takes(close)) {
      item();
      if (!takes(',') && peek() != close) refuse(fmt::format("',' or '{}'", close));
    }
  }

  // The text of a string, a number or a word.
  std::string scalar() {
    if (!takes('"')) {
      const std::size_t end = std::min(text_.find_first_of(" \t\r\n,:[]{}\"", at_), text_.size());
      if (end == at_) refuse("a value");
      const std::size_t start = std::exchange(at_, end);
      return std::string{text_.substr(start, end - start)};
    }
    for (std::string text;; text.back() = '"') {
      const std::size_t quote = text_.find('"', at_);
      if (quote == std::string_view::npos) at_ = text_.size(), refuse("'\"'");
      const std::string_view piece = text_.substr(at_, quote - at_);
      text += piece;
      at_ = quote + 1;
      if (!piece.ends_with('\\')) return text;
    }
  }

  json image() {
    json::binary_t bytes;
    each_item(']', [&] {
      const std::size_t start = at_;
      const auto word = parse_ocelot_number(scalar());
      if (!word || *word > UINT32_MAX) at_ = start, refuse("a word of 32 bits");
      for (unsigned shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<std::uint8_t>(*word >> shift));
    });
    return bytes;
  }

  json value(int depth) {
    constexpr int kDeepest = 8;
    if (depth > kDeepest) refuse(fmt::format("no more than {} levels of nesting", kDeepest));
    if (takes('[')) {
      json list = json::array();
      each_item(']', [&] { list.push_back(value(depth + 1)); });
      return list;
    }
    if (!takes('{')) return scalar();
    json object = json::object();
    each_item('}', [&] {
      const std::size_t start = at_;
      const std::string key = scalar();
      if (object.contains(key)) at_ = start, refuse("a key that has not been used");
      if (!takes(':')) refuse("':'");
      object[key] = key == "image" && takes('[') ? image() : value(depth + 1);
    });
    return object;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

json parse_ocelot_text(std::string_view text) { return Parser{text}.document(); }

std::optional<std::uint64_t> parse_ocelot_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

}  // namespace reprise::imported
