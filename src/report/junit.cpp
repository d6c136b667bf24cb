#include "base/shell.hpp"
#include "report/common.hpp"
#include "report/gate.hpp"

namespace reprise::report {
namespace {

// XML has no way to write control characters, U+FFFE, U+FFFF, or bytes that are not UTF-8.
std::string xml_text(std::string_view text) {
  const auto unicode = Json::parse(json_text(printable(text))).get<std::string>();
  std::string escaped;
  for (const char letter : unicode) {
    if (std::string_view{"<>&\""}.find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", int{letter});
    }
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) escaped.back() = '\xbd';
  }
  return escaped;
}

// `tag` is failure, error or skipped, and empty for a pass.
struct TestCase {
  std::string group;
  std::string name;
  std::string_view tag;
  std::string message;
  Lines details;
};

void write_case(std::ostream& out, const TestCase& test) {
  std::string details;
  for (const std::string& line : test.details) details += xml_text(line) + "\n";
  out << fmt::format(R"(    <testcase classname="{}" name="{}")", xml_text(test.group), xml_text(test.name));
  if (!test.tag.empty()) {
    out << fmt::format("><{0} message=\"{1}\">{2}</{0}></testcase>\n", test.tag, xml_text(test.message), details);
  } else if (!test.message.empty()) {
    out << fmt::format("><system-out>{}\n{}</system-out></testcase>\n", xml_text(test.message), details);
  } else {
    out << "/>\n";
  }
}

}  // namespace

void write_junit(std::ostream& out, const Gate& gate) {
  const auto count = [&](Level level) { return std::ranges::count(gate.launches, level, &GateLaunch::level); };
  // Skipped tests leave a CI job green, so a result that is inconclusive needs a test of its own.
  const bool is_error =
      gate.status != ExitStatus::holds && (gate.status != ExitStatus::finding || count(Level::fail) == 0);
  const bool has_own_test = is_error || gate.status == ExitStatus::holds;
  const std::string suite = "reprise." + gate.verb;
  const std::string totals = fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{:d}")", suite,
                                         gate.launches.size() + has_own_test, count(Level::fail), is_error);
  out << fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="{1}">
    <properties><property name="command" value="{2}"/></properties>
)",
                     totals, count(Level::open), xml_text(gate.command));
  if (has_own_test)
    write_case(out, {suite, "the check is conclusive", is_error ? "error" : "", gate.headline, gate.notes});
  KernelNames names;
  for (const GateLaunch& launch : gate.launches) {
    Lines details = launch.explanation;
    extend(details, range_lines(launch.ranges));
    extend(details, difference_lines(launch.differences, gate.sides));
    write_case(out, {fmt::format("{}.process{}", suite, launch.id.process),
                     fmt::format("{} {}", to_string(launch.id), names.of(launch.symbol).brief),
                     std::array{"", "skipped", "failure"}.at(static_cast<std::size_t>(launch.level)),
                     launch.reason.empty() ? "" : fmt::format("{}: {}", launch.status, launch.reason), details});
  }
  out << "    <system-out>" << xml_text(gate.headline) << "\n";
  for (const std::string& note : gate.notes) out << xml_text(note) << "\n";
  out << "</system-out>\n  </testsuite>\n</testsuites>\n";
}

}  // namespace reprise::report
