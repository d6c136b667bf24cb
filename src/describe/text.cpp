#include "describe/text.hpp"

#include <cstdio>

#include "base/shell.hpp"

namespace reprise::describe {

const KernelNames::Names& KernelNames::of(const std::string& symbol) {
  const auto [entry, is_new] = names_.try_emplace(symbol);
  if (is_new) entry->second = {demangle(symbol), short_name(symbol)};
  return entry->second;
}

Json KernelNames::identify(LaunchId id, const std::string& symbol) {
  const Names& names = of(symbol);
  return {{"id", to_string(id)}, {"kernel", names.full}, {"short_name", names.brief}};
}

LaunchListWriter::LaunchListWriter(const Json& head) {
  std::string text = json_text(head);
  text.pop_back();
  fmt::print(R"({},"launches":[)", text);
}

LaunchListWriter::~LaunchListWriter() { std::fputs("]}\n", stdout); }

void LaunchListWriter::add(const Json& launch) {
  fmt::print("{}{}", std::exchange(separator_, ",\n"), json_text(launch));
}

void print_line(std::string_view text) { fmt::print("{}\n", printable(text)); }

void print_indented(const Lines& lines) {
  for (const std::string& line : lines) print_line("    " + line);
}

void GroupedLaunches::add(std::string_view label, LaunchId id, const std::string& name, const std::string& reason) {
  const auto [entry, is_new] = by_text_.try_emplace(std::string{label} + reason, groups_.size());
  if (is_new) groups_.push_back({reason, fmt::format("{}  {} {}", label, to_string(id), name), 0});
  ++groups_[entry->second].count;
}

void GroupedLaunches::print(std::size_t most) const {
  for (const Group& group : std::span{groups_}.first(std::min(most, groups_.size())))
    print_line(fmt::format("{}{}: {}", group.first,
                           group.count > 1 ? fmt::format(", and {} more", group.count - 1) : "", group.reason));
  if (groups_.size() > most)
    print_line(fmt::format("and {} more such lines, which --details lists", groups_.size() - most));
}

Json rules_json(const std::vector<std::string>& rules) {
  Json list = Json::array();
  for (const std::string& rule : rules) list.push_back(Json::parse(rule));
  return list;
}

}  // namespace reprise::describe
