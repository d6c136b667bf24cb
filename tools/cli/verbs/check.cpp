#include "replay/check/check.hpp"

#include <csignal>

#include "base/draft_folder.hpp"
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "cli/progress_bar.hpp"
#include "cli/record/launcher.hpp"
#include "cli/replay_options.hpp"
#include "cli/report_files.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/record_summary.hpp"
#include "replay/trace/sanitizer.hpp"
#include "report/verbs/findings_report.hpp"

namespace reprise::cli {
namespace {

struct FindingsRequest : ReplayRequest {
  Words program;
  std::string output;
  std::string accesses;
  bool force = false;
  bool no_framework = false;
};

Recording record_to_check(const FindingsRequest& request, const fs::path& output) {
  const auto set = [](const char* option, const std::string& value) {
    setenv(options::option_variable(option).c_str(), value.c_str(), 1);
  };
  unsetenv(options::kRunVariable);
  for (const char* option : {"on", "rules", "kernel", "module", "operator", "at"})
    unsetenv(options::option_variable(option).c_str());
  set("output", output);
  set("state", "checkpoint");
  set_defaults_for_check();
  if (request.force) set("force", "1");
  if (request.no_framework) set("no-framework", "1");
  if (!request.timeout.empty()) set("timeout", request.timeout), set("ends-at-hang", "1");
  sigset_t mask;
  sigprocmask(SIG_SETMASK, nullptr, &mask);
  Recording recording = record_program(options::RecordOptions::from_environment(true), request.program,
                                       {.summarises = false, .prints_to_error = request.json});
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  return recording;
}

void print_next(const results::CheckResult& result, const FindingsRequest& request, const fs::path& capture) {
  if (result.findings.empty() || result.findings[0].side.work.is_call) return;
  const results::Work& work = result.findings[0].side.work;
  if (!request.program.empty() && request.output.empty())
    return fmt::print("next: check again with -o CAPTURE, to keep the run for 'reprise why' and 'reprise extract'\n");
  // The other kinds take more than one launch to show.
  using enum results::FindingKind;
  const results::FindingKind kind = result.findings[0].kind;
  const bool shows_alone = kind == out_of_bounds || kind >= nondeterministic;
  fmt::print("next: reprise {} {} {}{}\n", shows_alone ? "extract" : "show",
             printable(shell_word(path_argument(capture))), to_string(LaunchId{work.process, work.launch}),
             shows_alone ? " -o bug.reprise" : "");
}

int check_and_report(const FindingsRequest& request, const ReportFiles& files) {
  const bool records = !request.program.empty();
  if (records && !request.folder.empty())
    fail("check takes a capture or a program, and '{}' stands before the --; drop one", request.folder);
  if (!records && request.folder.empty()) fail("name a capture, or type 'reprise check -- PROGRAM [ARGS...]'");
  if (!records && (!request.output.empty() || request.force || request.no_framework))
    fail("-o, --force and --no-framework serve a program that is to be recorded; name one after --, or drop them");
  if (std::error_code ignored; !records && !fs::exists(request.folder, ignored))
    fail("{} does not exist; name a capture, or put -- before a program", request.folder);
  replay::CheckOptions options{request.options(), !records && !request.timeout.empty(), request.accesses};
  // Everything that can be refused is checked before the program runs.
  if (records) static_cast<void>(capture::Selection{request.ranges, request.filter});
  replay::find_sanitizer(options.replay.worker_executable);
  if (!request.accesses.empty() && !File::try_create(request.accesses))
    fail("--accesses: {} exists already; name a new file", request.accesses);

  std::optional<DraftFolder> draft;
  fs::path folder = request.folder;
  int wait_status = 0;
  if (records) {
    if (request.output.empty()) draft.emplace(DraftFolder::temporary_name());
    const Recording recording =
        record_to_check(request, draft ? draft->path() / "check.reprise" : fs::path{request.output});
    if (recording.status == ExitStatus::error) fail("the program could not be recorded, so nothing was checked");
    std::tie(folder, wait_status) = std::tie(recording.folder, recording.wait_status);
  }
  const capture::Capture capture{folder};
  resolve_failed(capture, options.replay);
  const Json unused = request.rules.report_unused(analysis::Rules{options.replay.settings.rules}, {&capture});
  results::CheckResult result;
  {
    ProgressBar bar{"checking"};
    result = replay::check_capture(capture, options, std::bind_front(&ProgressBar::update, &bar));
  }
  if (draft)
    std::erase_if(result.warnings,
                  [&](const std::string& text) { return wait_status != 0 && text.starts_with(folder.string()); });
  if (wait_status != 0)
    result.add_warning(fmt::format("what the program would have done, had it not ended {}", ending_text(wait_status)));

  request.json ? report::print_findings_json(result, unused) : report::print_findings(result);
  if (!request.json) print_next(result, request, folder);
  std::fflush(stdout);
  if (result.damage) tell_user(*result.damage);
  if (result.launches == 0 && !result.damage)
    tell_user("no recorded launch is selected; " + describe::kernels_seen(capture.processes()));
  // A failed run is never a pass.
  const ExitStatus status = result.exit_status(request.allow_skipped && wait_status == 0);
  if (files.are_wanted()) files.write(report::findings_check(result), status);
  return status_code(status);
}

}  // namespace

// A checkpoint costs more than checking the launches since the last one, but it lets the check go on after a gap.
void set_defaults_for_check() {
  for (const auto& [option, value] : {std::pair{"checkpoint-every", "30s"}, {"hold", "5s"}})
    setenv(options::option_variable(option).c_str(), value, 0);
}

int check_verb(const Words& words) {
  FindingsRequest request;
  CommandLine line{"check",
                   "Find stray accesses, uninitialised reads and races, from one run.\n"
                   "It records the program, or takes a capture, and replays each launch with every access traced.",
                   R"(Examples:
  reprise check -- python train.py
  reprise check -o run.reprise --timeout 5s --junit check.xml -- ./my_program
  reprise check capture.reprise --kernel attention
  reprise check capture.reprise failed

It needs NVIDIA's Sanitizer API. REPRISE_SANITIZER names libsanitizer-public.so where it is not found.
The exit status is 0 only if every selected launch was checked in full, 1 for a finding, and 3 if undecided.)"};
  line.optional("CAPTURE", request.folder, "What 'reprise record' wrote; or else a program after --");
  line.remaining("LAUNCH", request.ranges, kLaunchHelp);
  add_filter(line, request.filter);
  line.option("-o,--output", "CAPTURE", request.output, "Keep the program's capture in this folder");
  line.flag("--force", request.force, "Replace an existing capture");
  line.flag("--no-framework", request.no_framework,
            "Record without lines and tensors; only allocations then have bounds");
  request.rules.add_file(line, "Findings to allow, in JSON");
  line.option("--timeout", "TIME", request.timeout,
              "A launch that runs longer is a hang, even if it would end;\nthe program is then killed");
  line.option("--accesses", "FILE", request.accesses,
              "Also write the bytes that each launch read and wrote, as lines of JSON");
  line.option("--device", "N", request.device, kDeviceHelp);
  line.flag("--allow-skipped", request.allow_skipped, "Exit 0 even if some launches could not be checked in full");
  line.flag("--json", request.json, "Print one JSON object; the program's output goes to standard error");
  line.optional_program(request.program);
  ReportFiles files{line, "check", words};
  return files.run(
      [&] {
        return Words{request.rules.file(), request.folder, request.output, request.accesses};
      },
      [&] { return check_and_report(request, files); });
}

}  // namespace reprise::cli
