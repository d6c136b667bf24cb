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

ReportFiles::ReportFiles(CommandLine& line, std::string verb, const Words& words)
    : line_{line}, verb_{std::move(verb)}, words_{words} {
  line.option("--junit", "FILE", junit_, "Also write JUnit XML, with a test for each launch");
  line.option("--html", "FILE", html_, "Also write a report as one HTML page");
}

int ReportFiles::run(const std::function<Words()>& inputs, const std::function<int()>& check) const {
  std::exception_ptr bad_usage;
  try {
    if (!line_.parse(words_)) return 0;
  } catch (const Error&) {
    bad_usage = std::current_exception();
  }
  if (are_one_file(junit_, html_)) fail("--junit and --html both name {}; give each a file of its own", html_);
  for (const std::string& input : inputs())
    if (are_one_file(junit_, input) || are_one_file(html_, input))
      fail("a report would be written over {}, which is to be read; give it another name", input);
  write({.headline = "the check did not finish"}, ExitStatus::error);
  try {
    if (bad_usage) std::rethrow_exception(bad_usage);
    return check();
  } catch (const Error& error) {
    write({.headline = error.what()}, ExitStatus::error);
    throw;
  }
}

void ReportFiles::write(report::Gate gate, ExitStatus status) const {
  std::tie(gate.verb, gate.command, gate.status) =
      std::tuple{verb_, fmt::format("reprise {} {}", verb_, shell_line(words_)), status};
  for (const auto& [path, writer] : {std::pair{&junit_, &report::write_junit}, {&html_, &report::write_html}}) {
    if (path->empty()) continue;
    std::ofstream out{*path};
    writer(out, gate);
    out.close();
    if (!out) fail("cannot write {}: {}", *path, system_error());
  }
}

}  // namespace reprise::cli
