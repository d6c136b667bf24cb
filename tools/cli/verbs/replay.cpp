#include "base/quantity.hpp"
#include "cli/progress_bar.hpp"
#include "cli/replay_options.hpp"
#include "cli/report_files.hpp"
#include "cli/verbs/verbs.hpp"
#include "library/checks.hpp"
#include "replay/extract/extraction.hpp"
#include "replay/supervisor/tool.hpp"
#include "report/verbs/replay_report.hpp"

namespace reprise::cli {
namespace {

struct CheckRequest : ReplayRequest {
  std::string tool;
  std::string shard = "1/1";
  std::string repeat = "1";
  std::string grid;
  std::string block;
  std::string shared;
  bool update = false;
  bool strict = false;
};

replay::ReplayOptions options_of(const CheckRequest& request) {
  constexpr std::uint64_t kMostReplays = 1'000'000;
  replay::ReplayOptions options = request.options();
  replay::Settings& settings = options.settings;
  settings.repeat = parse_repeat(request.repeat, kMostReplays);
  settings.strict = request.strict;
  if (!request.grid.empty()) settings.grid = in_option("--grid", parse_dimensions, request.grid);
  if (!request.block.empty()) settings.block = in_option("--block", parse_dimensions, request.block);
  if (!request.shared.empty()) settings.shared = in_option("--shared", parse_shared, request.shared);
  settings.keeps_results = request.update;
  if (request.update && (request.new_files.empty() || settings.grid || settings.block || settings.shared))
    fail(
        "--update accepts the results of new code in the recorded geometry; give it --with, and no --grid, --block or "
        "--shared");
  options.shard = replay::parse_shard(request.shard);
  if (!request.tool.empty()) options.tool = in_option("--under", replay::tool_command, request.tool);
  if (!request.tool.empty() && request.timeout.empty())
    options.timeout.reset();  // a tool is slow, and a debugger stops
  return options;
}

int replay_and_report(const CheckRequest& request, const ReportFiles& files) {
  replay::ReplayOptions options = options_of(request);
  const capture::Capture capture{request.folder};
  resolve_failed(capture, options);
  if (request.update && !(fs::is_regular_file(request.folder) && capture.is_extract()))
    fail("--update changes only a file that 'reprise extract' wrote; make one with 'reprise extract --each-kernel'");
  const Json unused = request.rules.report_unused(analysis::Rules{options.settings.rules}, {&capture});
  results::ReplayResult result =
      library::check_replay(capture, options, request.allow_skipped, ProgressBar{}.listener());
  if (request.update && !result.damage) result.accepted = replay::accept_results(capture, result, options);

  request.json ? report::print_replay_json(result, unused) : report::print_replay(result);
  tell_of_gaps(capture, result, options.shard);
  const ExitStatus status = result.exit_status(request.allow_skipped);
  if (files.are_wanted()) files.write(report::replay_check(result), status);
  return status_code(status);
}

}  // namespace

int replay_verb(const Words& words) {
  CheckRequest request;
  CommandLine line{"replay",
                   "Run recorded launches again on their recorded inputs, and compare the results.\n"
                   "This runs the code in the capture, so replay only captures that you trust.",
                   R"(Examples:
  reprise replay capture.reprise
  reprise replay capture.reprise 17 100-120 --repeat 100
  reprise replay capture.reprise --with build/libkernels.so --rtol 1e-5 --junit kernels.xml
  reprise replay capture.reprise --kernel attention --with attention.cu --block 256
  reprise replay capture.reprise failed --under compute-sanitizer
  reprise replay capture.reprise --shard 2/8 --device 1)"};
  request.add_selection(line);
  request.add_new_code(line,
                       "Run the kernels of this cubin, PTX, fatbin, library, executable or\n.cu file in place of those "
                       "of the same name. May be repeated");
  line.flag("--update", request.update, "Accept the new code's results into a file from 'reprise extract'");
  line.option("--under", "COMMAND", request.tool, "Run under compute-sanitizer, ncu, cuda-gdb or another tool");
  line.option("--grid", "X[,Y[,Z]]", request.grid, "In place of the recorded grid");
  line.option("--block", "X[,Y[,Z]]", request.block, "In place of the recorded block");
  line.option("--shared", "SIZE", request.shared, "In place of the recorded dynamic shared memory");
  line.option("--repeat", "N", request.repeat, "Run each launch at least N times, and give the spread (1)");
  line.flag("--strict", request.strict, "Fail on any nondeterminism");
  line.option(
      "--shard", "I/N", request.shard,
      "Only the I-th of N equal parts of the launches, or of a forward\nreplay's intervals; count from 0 or from 1");
  request.add_rest(line);
  ReportFiles files{line, "replay", words};
  const auto inputs = [&] {
    Words all = request.new_files;
    all.insert(all.end(), {request.rules.file(), request.folder});
    return all;
  };
  return files.run(inputs, [&] { return replay_and_report(request, files); });
}

}  // namespace reprise::cli
