#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "cli/new_folder.hpp"
#include "cli/progress_bar.hpp"
#include "cli/replay_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/record_summary.hpp"
#include "import/imported_launch.hpp"
#include "replay/extract/extraction.hpp"
#include "replay/extract/standalone.hpp"
#include "replay/forward/forward.hpp"
#include "report/verbs/extract_report.hpp"

namespace reprise::cli {
namespace {

bool is_earlier_extract(const fs::path& file) {
  try {
    return fs::is_regular_file(file) && capture::Capture{file}.is_extract();
  } catch (const Error&) {
    return false;
  }
}

void check_destination(const fs::path& file, const capture::Capture& source, bool force) {
  if (!fs::exists(file)) return;
  if (!force) fail("{} exists already; add --force to replace it, or name another file with -o", file.string());
  if (!is_earlier_extract(file) || fs::equivalent(file, source.folder()))
    fail("--force replaces only a file that 'reprise extract' wrote, and not the one being read; name another with -o");
}

// Returns the bytes that the folder holds.
std::uint64_t write_program(const fs::path& extracted, Verdict verdict, const NewFolder& folder) {
  {
    const capture::Capture capture{extracted};
    capture::Cursor cursor{capture.processes().at(0)};
    cursor.next();
    if (verdict == Verdict::fault && cursor.launch().after)
      fail(
          "this launch finished when it was recorded, and a standalone program would not show its fault, such as a "
          "write between allocations; extract it without --standalone");
    replay::write_standalone(cursor, folder.draft());
  }
  fs::remove(extracted);
  const std::uint64_t size = capture::stored_size(folder.draft());
  folder.publish();
  return size;
}

results::ExtractResult shrink(const capture::Capture& capture, const replay::ExtractOptions& options) {
  ProgressBar bar{"shrinking"};
  return replay::extract(capture, options, std::bind_front(&ProgressBar::update, &bar));
}

// What one launch's pointers lead to is nearly always enough, and the extract's own replay shows whether it was.
results::ExtractResult extract_regenerated(const capture::Capture& capture, const replay::ExtractOptions& options,
                                           bool is_failed) {
  using Wanted = replay::Regenerated::Wanted;
  const auto attempt = [&](Wanted wanted) {
    std::optional<replay::Regenerated> regenerated;
    {
      ProgressBar bar{"replaying"};
      regenerated.emplace(capture, options.replay, std::bind_front(&ProgressBar::update, &bar), wanted);
    }
    return shrink(regenerated->capture(), options);
  };
  if (capture::Selection{options.replay.ranges, {}}.names_one_launch()) {
    results::ExtractResult result = attempt(Wanted::reached_as_recorded);
    if (result.size != 0 && (result.launches.at(0).verdict < Verdict::mismatch || is_failed)) return result;
    fs::remove(options.destination);
  }
  return attempt(Wanted::as_recorded);
}

}  // namespace

int extract_verb(const Words& words) {
  std::string source;
  std::string output;
  replay::ExtractOptions options;
  std::string max_size;
  std::string budget = "30s";
  std::string timeout;
  std::string device = "0";
  bool standalone = false;
  bool force = false;
  bool json = false;
  CommandLine line{"extract", "Write launches to one small file, with their code and only the memory that they need.",
                   R"(Examples:
  reprise extract capture.reprise failed -o bug.reprise
  reprise extract capture.reprise 17 --standalone -o bug
  reprise extract capture.reprise --each-kernel --max-size 50M -o golden.reprise)"};
  line.required("CAPTURE", source, kCaptureHelp);
  line.remaining("LAUNCH", options.replay.ranges, kLaunchHelp);
  line.option("-o,--output", "FILE", output, "The file to write, or with --standalone the folder");
  add_filter(line, options.replay.filter);
  line.flag("--each-kernel", options.each_kernel, "One small launch of each kernel");
  line.option("--max-size", "SIZE", max_size, "Leave out the largest launches until the file fits");
  line.option("--budget", "TIME", budget, "How long to search for memory that can go (30s)");
  line.flag("--standalone", standalone, "Write a C++ program that needs only the CUDA toolkit");
  line.option("--timeout", "TIME", timeout, kTimeoutHelp);
  line.option("--device", "N", device, kDeviceHelp);
  line.flag("--force", force, "Replace an earlier file");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  if (output.empty()) fail("name the file to write with -o");
  if (!max_size.empty()) options.max_size = in_option("--max-size", parse_size, max_size);
  options.budget = in_option("--budget", parse_duration, budget);
  if (!timeout.empty()) options.replay.timeout = in_option("--timeout", parse_duration, timeout);
  options.replay.device = in_option("--device", parse_index, device);
  options.replay.worker_executable = own_executable();
  const capture::Capture capture{source};
  if (imported::imported_process(capture) != nullptr)
    fail("{} was imported, and has just the one launch of its file; send that file, or this folder", source);
  const bool is_failed = options.replay.ranges == Words{"failed"};
  resolve_failed(capture, options.replay);
  capture::Selection{options.replay.ranges, {}}.check_against(capture);
  capture::name_only_launch(capture, options.replay.filter, options.replay.ranges);
  if (options.replay.ranges.empty() && options.replay.filter.is_empty() && !options.each_kernel)
    fail("name a launch, or give --kernel or --each-kernel; 'reprise show' lists the launches");
  std::optional<NewFolder> folder;
  if (standalone && !capture::Selection{options.replay.ranges, {}}.names_one_launch())
    fail("--standalone takes one launch; name it by its number");
  if (standalone) folder.emplace(output);
  if (!standalone) check_destination(output, capture, force);
  std::optional<DraftFolder> draft;
  options.destination = (folder ? folder->draft() : draft.emplace(output).path()) / "launch.reprise";

  results::ExtractResult result =
      capture.is_of_checkpoints() ? extract_regenerated(capture, options, is_failed) : shrink(capture, options);
  if (folder && result.size != 0)
    result.size = write_program(options.destination, result.launches.at(0).verdict, *folder);
  if (draft && result.size != 0) {
    check_destination(output, capture, force);  // again, since the search took a while
    fs::rename(options.destination, output);
  }
  const std::string path = shell_word(path_argument(output));
  const std::string next =
      standalone ? fmt::format("cd {} && {}", path, replay::kStandaloneBuild) : "reprise replay " + path;
  json ? report::print_extraction_json(result, output) : report::print_extraction(result, output, next, standalone);
  std::fflush(stdout);
  if (capture.is_of_checkpoints() && result.size != 0) tell_user("that memory came from a forward replay");
  if (result.launches.empty())
    tell_user("no recorded launch is selected; " + describe::kernels_seen(capture.processes()));
  const bool keeps_all =
      std::ranges::all_of(result.launches, [](const auto& launch) { return launch.problem.empty(); });
  return status_code(result.size != 0 && (keeps_all || options.each_kernel) ? ExitStatus::holds
                                                                            : ExitStatus::inconclusive);
}

}  // namespace reprise::cli
