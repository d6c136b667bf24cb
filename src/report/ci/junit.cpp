#include <pugixml.hpp>

#include "base/shell.hpp"
#include "report/ci/check_report.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

// XML has no way to write control characters, U+FFFE, U+FFFF, or bytes that are not UTF-8.
std::string xml_text(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines)
    text += (&line == lines.data() ? "" : "\n") + Json::parse(json_text(printable(line))).get<std::string>();
  for (std::size_t at = 0; (at = text.find("\xef\xbf", at)) != std::string::npos; at += 3)
    if (text[at + 2] == '\xbe' || text[at + 2] == '\xbf') text[at + 2] = '\xbd';
  return text;
}

pugi::xml_node add_element(pugi::xml_node parent, const char* tag,
                           std::initializer_list<std::pair<const char*, std::string>> attributes,
                           const Lines& text = {}) {
  pugi::xml_node element = parent.append_child(tag);
  for (const auto& [key, value] : attributes) element.append_attribute(key) = xml_text({value}).c_str();
  if (!text.empty()) element.text() = (xml_text(text) + "\n").c_str();
  parent.append_child(pugi::node_pcdata).set_value("\n");
  return element;
}

// `tag` is failure, error or skipped, and null for a pass.
void add_case(pugi::xml_node suite, const std::string& group, const std::string& name, const char* tag,
              const std::string& message, Lines details) {
  const pugi::xml_node test = add_element(suite, "testcase", {{"classname", group}, {"name", name}});
  if (tag != nullptr) {
    add_element(test, tag, {{"message", message}}, details);
  } else if (!message.empty()) {
    details.insert(details.begin(), message);
    add_element(test, "system-out", {}, details);
  }
}

}  // namespace

void write_junit(std::ostream& out, const CheckReport& check) {
  const auto count = [&](Level level) { return std::ranges::count(check.launches, level, &CheckedLaunch::level); };
  // Skipped tests leave a CI job green, so a result that is inconclusive needs a test of its own.
  const bool is_error =
      check.status != ExitStatus::holds && (check.status != ExitStatus::finding || count(Level::fail) == 0);
  const bool has_own_test = is_error || check.status == ExitStatus::holds;
  const std::string name = "reprise." + check.verb;
  pugi::xml_document document;
  pugi::xml_node suite = document;
  for (const char* tag : {"testsuites", "testsuite"})
    suite = add_element(suite, tag,
                        {{"name", name},
                         {"tests", std::to_string(check.launches.size() + has_own_test)},
                         {"failures", std::to_string(count(Level::fail))},
                         {"errors", is_error ? "1" : "0"}});
  suite.append_attribute("skipped") = count(Level::open);
  add_element(add_element(suite, "properties", {}), "property", {{"name", "command"}, {"value", check.command}});
  if (has_own_test)
    add_case(suite, name, "the check is conclusive", is_error ? "error" : nullptr, check.headline, check.notes);
  KernelNames names;
  for (const CheckedLaunch& launch : check.launches) {
    Lines details = launch.explanation;
    extend(details, origin_lines(launch.origin));
    extend(details, difference_lines(launch.differences, check.sides));
    add_case(suite, fmt::format("{}.process{}", name, launch.id.process),
             fmt::format("{} {}", to_string(launch.id), names.of(launch.symbol).brief),
             launch.level == Level::pass   ? nullptr
             : launch.level == Level::open ? "skipped"
                                           : "failure",
             launch.reason.empty() ? "" : fmt::format("{}: {}", launch.status, launch.reason), std::move(details));
  }
  Lines summary{check.headline};
  extend(summary, check.notes);
  add_element(suite, "system-out", {}, summary);
  document.print(out << R"(<?xml version="1.0" encoding="UTF-8"?>)" << '\n', "", pugi::format_raw);
}

}  // namespace reprise::report
