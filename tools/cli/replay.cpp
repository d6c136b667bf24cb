#include "base/log.hpp"
#include "base/quantity.hpp"
#include "cli/find_damage.hpp"
#include "cli/progress_bar.hpp"
#include "cli/report_files.hpp"
#include "cli/rule_options.hpp"
#include "cli/verbs.hpp"
#include "replay/extraction.hpp"
#include "replay/tool.hpp"
#include "report/record_summary.hpp"
#include "report/replay_report.hpp"

namespace reprise::cli {
namespace {

struct Request {
  std::string folder;
  Words ranges;
  std::string kernel;
  std::string timeout;
  std::string tool;
  std::string shard = "1/1";
  std::string device = "0";
  std::string repeat = "1";
  Words new_files;
  Words nvrtc_options;
  std::string grid;
  std::string block;
  std::string shared;
  RuleOptions rules;
  bool update = false;
  bool strict = false;
  bool allow_skipped = false;
  bool json = false;
};

std::uint32_t parse_repeat(std::string_view text) {
  constexpr std::uint64_t kMostReplays = 1'000'000;
  const std::uint64_t count = parse_count(text);
  if (count == 0 || count > kMostReplays) fail("{} is out of range; type a count from 1 to {}", count, kMostReplays);
  return static_cast<std::uint32_t>(count);
}

std::uint32_t parse_shared(std::string_view text) {
  const std::uint64_t size = trimmed(text) == "0" ? 0 : parse_size(text);
  if (size > INT32_MAX) fail("no GPU has {} of shared memory; type a size such as 48K", format_size(size));
  return static_cast<std::uint32_t>(size);
}

replay::Settings settings_of(const Request& request) {
  replay::Settings settings;
  settings.rules = request.rules.read();
  settings.repeat = in_option("--repeat", parse_repeat, request.repeat);
  settings.strict = request.strict;
  for (const std::string& file : request.new_files) {
    File::open(file);  // a wrong name should not have to wait for the GPU
    settings.new_files.push_back(copy_of(bytes_of(file)));
  }
  if (request.new_files.empty() && !request.nvrtc_options.empty())
    fail("--nvrtc is for building a .cu file; name one with --with");
  for (const std::string& option : request.nvrtc_options) settings.nvrtc_options.push_back(copy_of(bytes_of(option)));
  if (!request.grid.empty()) settings.grid = in_option("--grid", parse_dimensions, request.grid);
  if (!request.block.empty()) settings.block = in_option("--block", parse_dimensions, request.block);
  if (!request.shared.empty()) settings.shared = in_option("--shared", parse_shared, request.shared);
  settings.keeps_results = request.update;
  if (request.update && (request.new_files.empty() || settings.grid || settings.block || settings.shared))
    fail(
        "--update accepts the results of new code in the recorded geometry; give it --with, and no --grid, --block or "
        "--shared");
  return settings;
}

int replay_and_report(const Request& request, const ReportFiles& files) {
  replay::ReplayOptions options{request.ranges,
                                request.kernel,
                                settings_of(request),
                                replay::parse_shard(request.shard),
                                in_option("--device", parse_index, request.device),
                                capture::kDefaultTimeout,
                                own_executable()};
  if (!request.tool.empty()) options.tool = in_option("--under", replay::tool_command, request.tool);
  if (!request.tool.empty()) options.timeout.reset();  // a tool is slow, and a debugger stops
  if (!request.timeout.empty()) options.timeout = in_option("--timeout", parse_duration, request.timeout);
  const capture::Capture capture{request.folder};
  capture::resolve_failed(capture, options.ranges);
  if (request.update && !fs::is_regular_file(request.folder))
    fail("--update changes only a file that 'reprise extract' wrote; make one with 'reprise extract --each-kernel'");
  const Json unused = request.rules.report_unused(diff::Rules{options.settings.rules}, {&capture});
  // Results are compared by hash, so their stored bytes are not read. A damaged capture must not pass as a whole.
  // One shard reads them for all.
  std::optional<DamageSearch> search;
  if (options.shard.index == 0 && options.ranges.empty() && options.kernel_pattern.empty()) search.emplace(capture);
  diff::ReplayResult result = [&] {
    ProgressBar bar{"replaying"};
    return replay::replay_capture(capture, options,
                                  [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); });
  }();
  if (search && result.exit_status(request.allow_skipped) == ExitStatus::holds) result.damage = search->result();
  search.reset();
  if (request.update && !result.damage) result.accepted = replay::accept_results(capture, result, options);

  request.json ? report::print_replay_json(result, unused) : report::print_replay(result);
  std::fflush(stdout);
  const bool selects_nothing = result.launches.empty() && result.ignored == 0 && result.without_new_code.empty();
  if (result.damage) {
    tell_user(*result.damage);
  } else if (selects_nothing && options.shard.index != 0) {
    tell_user(fmt::format("shard {} is empty: fewer launches are selected than there are shards", request.shard));
  } else if (selects_nothing) {
    tell_user("no recorded launch is selected; " + report::kernels_seen(capture.processes()));
  }
  const ExitStatus status = result.exit_status(request.allow_skipped);
  if (files.are_wanted()) files.write(report::replay_gate(result), status);
  return status_code(status);
}

}  // namespace

int replay_verb(const Words& words) {
  Request request;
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
  line.required("CAPTURE", request.folder, kCaptureHelp);
  line.remaining("LAUNCH", request.ranges, kLaunchHelp);
  line.option("--kernel", "REGEX", request.kernel, kKernelHelp);
  line.repeated("--with", "FILE", request.new_files,
                "Run the kernels of this cubin, PTX, fatbin, library, executable or\n.cu file in place of those of the "
                "same name. May be repeated");
  line.repeated("--nvrtc", "OPTION", request.nvrtc_options,
                "For building a .cu file, as in --nvrtc=-DTILE=32. May be repeated");
  line.flag("--update", request.update, "Accept the new code's results into a file from 'reprise extract'");
  line.option("--under", "COMMAND", request.tool, "Run under compute-sanitizer, ncu, cuda-gdb or another tool");
  line.option("--grid", "X[,Y[,Z]]", request.grid, "In place of the recorded grid");
  line.option("--block", "X[,Y[,Z]]", request.block, "In place of the recorded block");
  line.option("--shared", "SIZE", request.shared, "In place of the recorded dynamic shared memory");
  request.rules.add_tolerances(line);
  request.rules.add_types(line);
  line.option("--repeat", "N", request.repeat, "Run each launch at least N times, and give the spread (1)");
  line.flag("--strict", request.strict, "Fail on any nondeterminism");
  line.option("--timeout", "TIME", request.timeout, kTimeoutHelp);
  line.option("--shard", "I/N", request.shard, "Only the I-th of N equal parts of the launches; 0/N is N/N");
  line.option("--device", "N", request.device, kDeviceHelp);
  line.flag("--allow-skipped", request.allow_skipped, kAllowSkippedHelp);
  line.flag("--json", request.json, kJsonHelp);
  ReportFiles files{line, "replay", words};
  const auto inputs = [&] {
    Words all = request.new_files;
    all.insert(all.end(), {request.rules.file(), request.folder});
    return all;
  };
  return files.run(inputs, [&] { return replay_and_report(request, files); });
}

}  // namespace reprise::cli
