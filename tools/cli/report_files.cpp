#include "cli/report_files.hpp"

#include <fcntl.h>

#include <fstream>

#include "base/shell.hpp"

namespace reprise::cli {
namespace {

bool are_one_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  return !first.empty() && !second.empty() &&
         (fs::path{first}.lexically_normal() == fs::path{second}.lexically_normal() ||
          fs::equivalent(first, second, ignored));
}

// What is written to one of these replaces nothing, and cannot be taken back.
bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_fifo(path, ignored) || fs::is_character_file(path, ignored);
}

bool holds_something_else(const std::string& path, std::string_view mark) {
  if (std::error_code ignored; !fs::exists(path, ignored) || is_stream(path)) return false;
  if (!fs::is_regular_file(path)) return true;
  Bytes start(512);
  start.resize(File::open(path).read_some(0, start));
  return !start.empty() && !(text_of(start).starts_with('<') && text_of(start).find(mark) != std::string_view::npos);
}

}  // namespace

ReportFiles::ReportFiles(CommandLine& line, std::string verb, const Words& words)
    : line_{line}, verb_{std::move(verb)}, words_{words} {
  line.option("--junit", "FILE", junit_, "Also write JUnit XML");
  line.option("--html", "FILE", html_, "Also write a report as one HTML page");
}

int ReportFiles::run(const std::function<Words()>& inputs, const std::function<int()>& check) {
  std::exception_ptr bad_usage;
  try {
    if (!line_.parse(words_)) return 0;
  } catch (const Error&) {
    bad_usage = std::current_exception();
  }
  // The other report is still written, with the error.
  const auto refuse = [&](std::string& path, const std::string& why) {
    bad_usage = std::make_exception_ptr(Error{why});
    path.clear();
  };
  if (are_one_file(junit_, html_))
    refuse(html_, fmt::format("--junit and --html both name {}; give each a file of its own", html_));
  for (const auto& [path, option, mark] : {std::tuple{&junit_, "--junit", "\n<testsuites name=\"reprise."},
                                           {&html_, "--html", "\n<title>reprise</title>\n"}}) {
    for (const std::string& input : inputs())
      if (are_one_file(*path, input))
        refuse(*path,
               fmt::format("a report would be written over {}, which is to be read; give it another name", input));
    if (holds_something_else(*path, mark))
      refuse(*path,
             fmt::format("{0} exists, and {1} replaces only an earlier report of its own; type another name after {1}",
                         *path, option));
  }
  write({.headline = "the check did not finish"}, ExitStatus::error, false);
  try {
    if (bad_usage) std::rethrow_exception(bad_usage);
    return check();
  } catch (const Error& error) {
    write({.headline = error.what()}, ExitStatus::error);
    throw;
  }
}

void ReportFiles::write(report::CheckReport check, ExitStatus status, bool is_final) const {
  std::tie(check.verb, check.command, check.status) =
      std::tuple{verb_, fmt::format("reprise {} {}", verb_, shell_line(words_)), status};
  for (const auto& [path, writer] : {std::pair{&junit_, &report::write_junit}, {&html_, &report::write_html}}) {
    if (path->empty() || (!is_final && is_stream(*path))) continue;
    // A report holds values from the capture, so a new one is private too.
    const File created{::open(path->c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), *path};
    std::ofstream out{*path};
    writer(out, check);
    out.close();
    if (!out) fail("cannot write {}: {}", *path, system_error());
  }
}

}  // namespace reprise::cli
