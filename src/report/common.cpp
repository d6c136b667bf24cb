#include "report/common.hpp"

#include <cstdio>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "image/kernel_name.hpp"

namespace reprise::report {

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

void print_differences(const std::vector<diff::Difference>& differences, std::string_view expected,
                       std::string_view actual) {
  constexpr std::size_t kMostLines = 8;
  for (const diff::Difference& difference : std::span{differences}.first(std::min(kMostLines, differences.size()))) {
    const std::string allocation = diff::allocation_label(difference.allocation, difference.kind, difference.name);
    const std::string place = difference.argument
                                  ? fmt::format("argument {} at byte {} ({}, offset {})", *difference.argument,
                                                difference.argument_offset.value_or(0), allocation, difference.offset)
                                  : fmt::format("{} at offset {}", allocation, difference.offset);
    if (difference.expected.empty()) {
      print_line(
          fmt::format("    {}: some of the {} in these chunks differ", place, counted(difference.count, "byte")));
    } else {
      print_line(fmt::format("    {}: {} differ{}; {} {}, {} {}", place, counted(difference.count, "byte"),
                             difference.count == 1 ? "s" : "", expected, to_hex(difference.expected), actual,
                             to_hex(difference.actual)));
    }
  }
  if (differences.size() > kMostLines)
    print_line(fmt::format("    and {} more buffers", differences.size() - kMostLines));
}

Json differences_json(const std::vector<diff::Difference>& differences) {
  Json list = Json::array();
  for (const diff::Difference& difference : differences) {
    Json object{{"argument", nullptr}, {"argument_offset", nullptr}};
    object.update(encode(difference));
    list.push_back(std::move(object));
  }
  return list;
}

void SkippedLaunches::add(LaunchId id, const std::string& name, const std::string& reason) {
  const auto [entry, is_new] = by_reason_.try_emplace(reason, groups_.size());
  if (is_new) groups_.push_back({reason, fmt::format("{} {}", to_string(id), name), 0});
  ++groups_[entry->second].count;
}

void SkippedLaunches::print() const {
  for (const Group& group : groups_)
    print_line(fmt::format("skipped  {}{}: {}", group.first,
                           group.count > 1 ? fmt::format(", and {} more", group.count - 1) : "", group.reason));
}

}  // namespace reprise::report
