#include "base/log.hpp"
#include "cli/find_damage.hpp"
#include "cli/progress_bar.hpp"
#include "cli/verbs.hpp"
#include "report/diff_report.hpp"
#include "report/record_summary.hpp"

namespace reprise::cli {

int diff_verb(const Words& words) {
  std::string first_folder;
  std::string second_folder;
  std::string kernel;
  bool allow_skipped = false;
  bool json = false;
  CommandLine line{
      "diff", "Compare what each launch changed in two recordings, and name the first that diverges. Needs no GPU.",
      R"(Examples:
  reprise diff good.reprise bad.reprise
  reprise diff good.reprise bad.reprise --kernel norm --json)"};
  line.required("FIRST", first_folder, "A capture");
  line.required("SECOND", second_folder, "A capture of another run");
  line.option("--kernel", "REGEX", kernel, kKernelHelp);
  line.flag("--allow-skipped", allow_skipped, kAllowSkippedHelp);
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const capture::Selection selection{{}, kernel};
  const capture::Capture first{first_folder};
  const capture::Capture second{second_folder};
  diff::RunDiff result = [&] {
    ProgressBar bar{"comparing"};
    const std::uint64_t total = first.total(&capture::Index::recorded);
    std::uint64_t done = 0;
    return diff::compare_runs(first, second, selection, [&] { bar.update(++done, total); });
  }();
  // Equal hashes needed no stored bytes. A damaged capture must not pass as a whole.
  for (const capture::Capture* capture : {&first, &second})
    if (kernel.empty() && result.exit_status(allow_skipped) == ExitStatus::holds) result.damage = find_damage(*capture);
  (json ? report::print_diff_json : report::print_diff)(result);
  std::fflush(stdout);
  if (result.damage) {
    tell_user(*result.damage);
  } else if (result.total() == 0) {
    tell_user("no recorded launch is selected; " + report::kernels_seen(first.processes()));
  }
  return status_code(result.exit_status(allow_skipped));
}

}  // namespace reprise::cli
