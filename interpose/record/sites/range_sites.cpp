#include "record/sites/range_sites.hpp"

#include <charconv>

#include "record/annotations/open_ranges.hpp"
#include "record/sites/python_stack.hpp"

namespace reprise::interpose {
namespace {

std::string without_entities(std::string text) {
  for (const auto& [entity, letter] : {std::pair{"&lt;", "<"}, {"&gt;", ">"}})
    for (std::size_t at = 0; (at = text.find(entity, at)) != std::string::npos;) text.replace(at, 4, letter);
  return text;
}

std::optional<capture::PythonLine> parse_frame(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(std::min(text.find(' '), text.size() - 1) + 1);
  for (std::size_t colon = 0; (colon = text.find(':', colon + 1)) != std::string_view::npos;) {
    capture::PythonLine frame;
    const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), frame.line);
    if (error != std::errc{}) continue;
    frame.file = without_entities(std::string{text.substr(0, colon)});
    std::string_view rest{end, text.end()};
    rest.remove_prefix(std::min(rest.find_first_not_of(":0123456789"), rest.size()));
    if (rest.starts_with('[')) frame.function = without_entities(std::string{rest.substr(1, rest.find(']') - 1)});
    return frame;
  }
  return std::nullopt;
}

}  // namespace

std::string xla_operation(std::string_view title) {
  for (const std::string_view key : {"#name=", "hlo_op="}) {
    const std::size_t at = title.find(key);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = title.substr(at + key.size());
    const std::string_view name =
        rest.substr(0, std::min({rest.find(",hlo_op="), rest.find(",unique"), rest.rfind('#')}));
    if (!name.empty()) return std::string{name};
  }
  return {};
}

// The stacks form a tree, outermost frame first. Of a fusion's several lines, the last is taken.
std::optional<capture::PythonLine> xla_user_line(std::string_view stacks) {
  std::optional<capture::PythonLine> best;
  auto best_authorship = Authorship::package;
  while (!stacks.empty()) {
    const std::string_view line = stacks.substr(0, stacks.find('\n'));
    stacks.remove_prefix(std::min(line.size() + 1, stacks.size()));
    auto frame = parse_frame(line);
    if (!frame || authorship_of(frame->file) < best_authorship) continue;
    best_authorship = authorship_of(frame->file);
    best = std::move(frame);
  }
  return best;
}

RangeSite site_in_ranges() {
  if (const char* label = OpenRanges::kernel_label()) return {label};
  const std::vector<OpenRanges::WithTexts> ranges = OpenRanges::with_texts();
  if (ranges.empty() || !ranges.back().name.starts_with("Thunk:#")) return {};
  // The frames that all of a module's operations share come with the module's range.
  std::string stacks;
  for (const auto& [name, texts] : ranges) {
    if (name.starts_with("XlaModule:#")) stacks.clear();
    for (const std::string_view text : texts)
      if (name.starts_with("XlaModule:#") ? text.starts_with('\n')
                                          : &name == &ranges.back().name && text.starts_with("\n- "))
        stacks += text;
  }
  return {xla_operation(ranges.back().name), xla_user_line(stacks)};
}

}  // namespace reprise::interpose
