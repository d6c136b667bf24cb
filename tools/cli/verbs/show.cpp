#include "base/log.hpp"
#include "base/quantity.hpp"
#include "cli/progress_bar.hpp"
#include "cli/rule_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/record_summary.hpp"
#include "library/find_damage.hpp"
#include "report/verbs/history_report.hpp"
#include "report/verbs/nan_report.hpp"
#include "report/verbs/show_report.hpp"

namespace reprise::cli {
namespace {

ExitStatus show_first_nan(const capture::Capture& capture, const report::ShowOptions& options,
                          std::optional<Json> json) {
  const analysis::NanSearch search = [&] {
    ProgressBar bar{"searching"};
    const std::uint64_t total = capture.total(&capture::Index::recorded);
    std::uint64_t done = 0;
    return analysis::find_first_nan(capture, options.selection, options.rules, [&] { bar.update(++done, total); });
  }();
  if (json) {
    Json object = report::nan_search_json(search);
    object.update(*json);
    fmt::print("{}\n", json_text(object));
  } else {
    report::print_nan_search(search);
  }
  std::fflush(stdout);
  if (search.first) return ExitStatus::finding;
  const Words omissions = options.selection.ranges().empty() ? capture.omissions() : Words{};
  for (const std::string& omission : omissions) tell_user("not searched: " + omission);
  return search.searched == 0 || search.without_bytes != 0 || search.doubtful != 0 || !omissions.empty()
             ? ExitStatus::inconclusive
             : ExitStatus::holds;
}

ExitStatus show_history(const capture::Capture& capture, const capture::Selection& selection,
                        const std::string& request, bool json) {
  constexpr std::uint64_t kSmallestTensor = 512;  // in PyTorch's allocator
  const std::size_t colon = request.find(':');
  const std::uint32_t argument = in_option("--history", parse_index, request.substr(0, colon));
  const std::uint64_t size =
      colon == std::string::npos ? kSmallestTensor : in_option("--history", parse_size, request.substr(colon + 1));
  std::size_t pointers = 0;
  selection.with_one_launch(capture, [&](const capture::Cursor& cursor) {
    if (!has_snapshots(cursor.process().info().state))
      fail("--history needs to know what launches changed; record with --state full or digest");
    pointers = report::print_history(cursor, argument, size, json);
  });
  if (pointers == 0) tell_user(fmt::format("argument {} holds no pointer to GPU memory", argument));
  return pointers == 0 ? ExitStatus::inconclusive : ExitStatus::holds;
}

}  // namespace

int show_verb(const Words& words) {
  std::string folder;
  Words ranges;
  capture::LaunchFilter filter;
  RuleOptions rule_options;
  std::string history;
  bool details = false;
  bool first_nan = false;
  bool verify = false;
  bool json = false;
  CommandLine line{"show", "List a capture's launches, or describe one. Needs no GPU.", R"(Examples:
  reprise show capture.reprise
  reprise show capture.reprise 17
  reprise show capture.reprise --kernel 'gemm|softmax' --json
  reprise show capture.reprise failed --history 1
  reprise show capture.reprise --first-nan
  reprise show capture.reprise --verify)"};
  line.required("CAPTURE", folder, kCaptureHelp);
  line.remaining("LAUNCH", ranges, kLaunchHelp);
  add_filter(line, filter);
  line.flag("--details", details, "Show every selected launch in full, with its arguments and geometry");
  line.flag("--first-nan", first_nan, "Find the first launch that wrote a NaN or +Inf; exit 1 if one did");
  line.option("--history", "ARG[:SIZE]", history,
              "Name the launches and copies that last changed the first SIZE\nbytes (512) that this argument of one "
              "launch points to");
  rule_options.add_types(line);
  line.flag("--verify", verify, "Check every stored byte");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const capture::Capture capture{folder};
  capture::resolve_failed(capture, ranges);
  const capture::Selection selection{ranges, filter};
  const analysis::Rules rules{rule_options.read()};
  const report::ShowOptions options{selection, rules, details};
  if (!capture.damage()) selection.check_against(capture);
  const std::optional<std::string> damage =
      verify ? library::find_damage(capture, ProgressBar{}.listener()) : capture.damage();
  const Json unused = rule_options.report_unused(rules, {&capture});
  if ((first_nan || !history.empty()) && damage) throw capture::Damage{*damage};
  if (!history.empty()) return status_code(show_history(capture, selection, history, json));
  if (first_nan) return status_code(show_first_nan(capture, options, json ? std::optional{unused} : std::nullopt));
  const std::uint64_t shown =
      json ? report::print_capture_json(capture, options, damage, unused) : report::print_capture(capture, options);
  std::fflush(stdout);
  if (damage) throw capture::Damage{*damage};
  if (verify)
    tell_user(capture.complete() ? "every stored byte is intact"
                                 : "what was stored is intact, but the capture is incomplete");
  if (shown == 0) tell_user("no recorded launch is selected; " + describe::kernels_seen(capture.processes()));
  return status_code(shown == 0 || (verify && !capture.complete()) ? ExitStatus::inconclusive : ExitStatus::holds);
}

}  // namespace reprise::cli
