#include "capture/format/line_reader.hpp"

namespace reprise::capture {

char LineReader::peek() {
  while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\t' || rest_[0] == '\r')) rest_.remove_prefix(1);
  return rest_.empty() ? '\0' : rest_[0];
}

void LineReader::expect(char wanted) {
  if (!take(wanted)) fail("expected '{}'", wanted);
}

void LineReader::expect_end() {
  peek();
  if (!rest_.empty()) fail("it goes on after its end");
}

std::string_view LineReader::word() {
  peek();
  const auto is_after = [](char one) { return one == ',' || one == '}' || one == ']' || one <= ' '; };
  const std::string_view found = rest_.substr(0, std::ranges::find_if(rest_, is_after) - rest_.begin());
  if (found.empty()) fail("expected a value");
  rest_.remove_prefix(found.size());
  return found;
}

std::string_view LineReader::raw_string() {
  expect('"');
  const auto is_escaped = [&](std::size_t at) {
    return at != 0 && (at - 1 - rest_.find_last_not_of('\\', at - 1)) % 2 == 1;
  };
  std::size_t end = rest_.find('"');
  while (end != std::string_view::npos && is_escaped(end)) end = rest_.find('"', end + 1);
  if (end == std::string_view::npos) fail("a string has no end");
  return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
}

std::string LineReader::text() {
  const std::string_view raw = raw_string();
  if (std::ranges::all_of(raw, [](unsigned char one) { return one >= ' ' && one < 0x80 && one != '\\'; }))
    return std::string{raw};
  const Json parsed = Json::parse(raw.data() - 1, raw.data() + raw.size() + 1, nullptr, false);
  if (!parsed.is_string()) fail("a string is not valid");
  return parsed.get<std::string>();
}

Bytes LineReader::bytes() {
  auto decoded = from_hex(raw_string());
  if (!decoded) fail("expected hexadecimal digits");
  return std::move(*decoded);
}

void LineReader::skip() {
  const char first = peek();
  if (first == '{') return each_member([&](std::string_view /*key*/) { return skip(), true; });
  if (first == '[') return each_item('[', ']', [&] { return skip(), true; });
  first == '"' ? raw_string() : word();
}

}  // namespace reprise::capture
