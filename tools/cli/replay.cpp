#include "base/log.hpp"
#include "base/quantity.hpp"
#include "cli/find_damage.hpp"
#include "cli/progress_bar.hpp"
#include "cli/verbs.hpp"
#include "replay/supervisor.hpp"
#include "report/record_summary.hpp"
#include "report/replay_report.hpp"

namespace reprise::cli {

int replay_verb(const Words& words) {
  std::string folder;
  replay::ReplayOptions options;
  std::string timeout = "10s";
  std::string shard = "1/1";
  std::string device = "0";
  bool allow_skipped = false;
  bool json = false;
  CommandLine line{"replay",
                   "Run recorded launches again on their recorded inputs, and compare the results.\n"
                   "This runs the code in the capture, so replay only captures that you trust.",
                   R"(Examples:
  reprise replay capture.reprise
  reprise replay capture.reprise 17 100-120
  reprise replay capture.reprise --kernel attention --json
  reprise replay capture.reprise --shard 2/8 --device 1)"};
  line.required("CAPTURE", folder, "The folder that 'reprise record' wrote");
  line.remaining("LAUNCH", options.ranges, kLaunchHelp);
  line.option("--kernel", "REGEX", options.kernel_pattern, kKernelHelp);
  line.option("--timeout", "TIME", timeout, "How long a launch may run before it counts as hung (10s)");
  line.option("--shard", "I/N", shard, "Only the I-th of N equal parts of the launches; 0/N is N/N");
  line.option("--device", "N", device, "The GPU to run on, as CUDA numbers them (0)");
  line.flag("--allow-skipped", allow_skipped, kAllowSkippedHelp);
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  options.timeout = parse_duration(timeout);
  options.shard = replay::parse_shard(shard);
  options.device = static_cast<std::uint32_t>(std::min<std::uint64_t>(parse_count(device), INT32_MAX));
  options.worker_executable = own_executable();
  const capture::Capture capture{folder};
  // Results are compared by hash, so their stored bytes are not read. A damaged capture must not pass as a whole.
  // One shard reads them for all.
  std::optional<DamageSearch> search;
  if (options.shard.index == 0 && options.ranges.empty() && options.kernel_pattern.empty()) search.emplace(capture);
  diff::ReplayResult result = [&] {
    ProgressBar bar{"replaying"};
    return replay::replay_capture(capture, options,
                                  [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); });
  }();
  if (search && result.exit_status(allow_skipped) == ExitStatus::holds) result.damage = search->result();
  (json ? report::print_replay_json : report::print_replay)(result);
  std::fflush(stdout);
  if (result.damage) {
    tell_user(*result.damage);
  } else if (result.launches.empty() && options.shard.index != 0) {
    tell_user(fmt::format("shard {} is empty: fewer launches are selected than there are shards", shard));
  } else if (result.launches.empty()) {
    tell_user("no recorded launch is selected; " + report::kernels_seen(capture.processes()));
  }
  return status_code(result.exit_status(allow_skipped));
}

}  // namespace reprise::cli
