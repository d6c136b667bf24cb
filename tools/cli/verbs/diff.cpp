#include "base/log.hpp"
#include "cli/progress_bar.hpp"
#include "cli/report_files.hpp"
#include "cli/rule_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/record_summary.hpp"
#include "library/checks.hpp"
#include "report/verbs/diff_report.hpp"
#include "report/verbs/fetch_commands.hpp"

namespace reprise::cli {
namespace {

struct DiffRequest {
  std::string first;
  std::string second;
  Words noise;
  capture::LaunchFilter filter;
  RuleOptions rules;
  bool allow_skipped = false;
  bool details = false;
  bool json = false;
};

int compare(const DiffRequest& request, const ReportFiles& files) {
  const analysis::Rules rules{request.rules.read()};
  const capture::Capture first{request.first};
  const capture::Capture second{request.second};
  std::deque<capture::Capture> good_runs;
  for (const std::string& folder : request.noise) good_runs.emplace_back(folder);
  const diff::RunDiff result = library::check_diff(first, second, request.filter, rules, good_runs, files.are_wanted(),
                                                   request.allow_skipped, own_executable(), ProgressBar{}.listener());

  const Json unused = request.rules.report_unused(rules, {&first, &second});
  const describe::Lines fetch = report::fetch_commands(result, first, second, false);
  request.json ? report::print_diff_json(result, fetch, unused) : report::print_diff(result, fetch, request.details);
  std::fflush(stdout);
  if (result.damage) {
    tell_user(*result.damage);
  } else if (result.total() + result.ignored == 0) {
    tell_user("no recorded launch is selected; " + describe::kernels_seen(first.processes()));
  }
  const ExitStatus status = result.exit_status(request.allow_skipped);
  if (files.are_wanted())
    files.write(report::diff_check(result, report::fetch_commands(result, first, second, true)), status);
  return status_code(status);
}

}  // namespace

int diff_verb(const Words& words) {
  DiffRequest request;
  CommandLine line{
      "diff", "Compare what each launch changed in two recordings, and name the first that diverges. Needs no GPU.",
      R"(Examples:
  reprise diff good.reprise new.reprise
  reprise diff good.reprise new.reprise --noise good-again.reprise --html report.html
  reprise diff good.reprise new.reprise --kernel norm --rtol 1e-3 --json)"};
  line.required("FIRST", request.first, "A capture, whose values are the expected ones");
  line.required("SECOND", request.second, "A capture of another run");
  add_filter(line, request.filter);
  line.repeated("--noise", "CAPTURE", request.noise,
                "Another run as good as the first: discount what differs between\nthose. May be repeated");
  request.rules.add_tolerances(line);
  request.rules.add_types(line);
  line.flag("--allow-skipped", request.allow_skipped, kAllowSkippedHelp);
  line.flag("--details", request.details, "Show every cause, and more of the buffers that differ");
  line.flag("--json", request.json, kJsonHelp);
  ReportFiles files{line, "diff", words};
  return files.run(
      [&] {
        return Words{request.rules.file(), request.first, request.second};
      },
      [&] { return compare(request, files); });
}

}  // namespace reprise::cli
