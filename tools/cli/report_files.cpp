#include "cli/report_files.hpp"

#include <fstream>

#include "base/file.hpp"
#include "base/shell.hpp"

namespace reprise::cli {
namespace {

bool are_one_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  return !first.empty() && !second.empty() &&
         (fs::path{first}.lexically_normal() == fs::path{second}.lexically_normal() ||
          fs::equivalent(first, second, ignored));
}

}  // namespace

ReportFiles::ReportFiles(CommandLine& line, const std::string& verb, const Words& words)
    : verb_{verb}, command_{fmt::format("reprise {} {}", verb, shell_line(words))} {
  line.option("--junit", "FILE", junit_, "Also write JUnit XML, with a test for each launch");
  line.option("--html", "FILE", html_, "Also write a report as one HTML page");
}

int ReportFiles::around(const Words& inputs, const std::function<int()>& check) const {
  if (are_one_file(junit_, html_)) fail("--junit and --html both name {}; give each a file of its own", html_);
  for (const std::string& input : inputs)
    if (are_one_file(junit_, input) || are_one_file(html_, input))
      fail("a report would be written over {}, which is to be read; give it another name", input);
  write({.headline = "the check did not finish"}, ExitStatus::error);
  try {
    return check();
  } catch (const Error& error) {
    write({.headline = error.what()}, ExitStatus::error);
    throw;
  }
}

void ReportFiles::write(report::Gate gate, ExitStatus status) const {
  std::tie(gate.verb, gate.command, gate.status) = std::tie(verb_, command_, status);
  for (const auto& [path, writer] : {std::pair{&junit_, &report::write_junit}, {&html_, &report::write_html}}) {
    if (path->empty()) continue;
    std::ofstream out{*path};
    writer(out, gate);
    out.close();
    if (!out) fail("cannot write {}: {}", *path, system_error());
  }
}

}  // namespace reprise::cli
