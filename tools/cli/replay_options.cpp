#include "cli/replay_options.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "cli/progress_bar.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/record_summary.hpp"
#include "library/checks.hpp"
#include "replay/forward/forward.hpp"

namespace reprise::cli {

void ReplayRequest::add_selection(CommandLine& line) {
  line.required("CAPTURE", folder, kCaptureHelp);
  line.remaining("LAUNCH", ranges, kLaunchHelp);
  add_filter(line, filter);
}

void ReplayRequest::add_new_code(CommandLine& line, const std::string& help) {
  line.repeated("--with", "FILE", new_files, help);
  line.repeated("--nvrtc", "OPTION", nvrtc_options,
                "For building a .cu file, as in --nvrtc=-DTILE=32. May be repeated");
}

void ReplayRequest::add_rest(CommandLine& line) {
  rules.add_tolerances(line);
  rules.add_types(line);
  line.option("--timeout", "TIME", timeout, kTimeoutHelp);
  line.option("--device", "N", device, kDeviceHelp);
  line.flag("--allow-skipped", allow_skipped, kAllowSkippedHelp);
  line.flag("--json", json, kJsonHelp);
}

replay::ReplayOptions ReplayRequest::options() const {
  replay::ReplayOptions options;
  options.ranges = ranges;
  options.filter = filter;
  options.settings.rules = rules.read();
  options.settings.new_files = library::new_code_files(new_files);
  if (new_files.empty() && !nvrtc_options.empty()) fail("--nvrtc is for building a .cu file; name one with --with");
  options.settings.nvrtc_options = replay::bytes_of_each(nvrtc_options);
  options.device = in_option("--device", parse_index, device);
  if (!timeout.empty()) options.timeout = in_option("--timeout", parse_duration, timeout);
  options.worker_executable = own_executable();
  return options;
}

void resolve_failed(const capture::Capture& capture, replay::ReplayOptions& options) {
  ProgressBar bar{"replaying"};
  replay::find_failed(capture, options, std::bind_front(&ProgressBar::update, &bar));
}

std::uint32_t parse_shared(std::string_view text) {
  const std::uint64_t size = trimmed(text) == "0" ? 0 : parse_size(text);
  if (size > INT32_MAX) fail("no GPU has {} of shared memory; type a size such as 48K", format_size(size));
  return static_cast<std::uint32_t>(size);
}

std::uint32_t parse_repeat(std::string_view text, std::uint64_t most) {
  const std::uint64_t count = in_option("--repeat", parse_count, std::string{text});
  if (count == 0 || count > most) fail("--repeat: {} is out of range; type a count from 1 to {}", count, most);
  return static_cast<std::uint32_t>(count);
}

void tell_of_gaps(const capture::Capture& capture, const results::ReplayResult& result, const replay::Shard& shard) {
  std::fflush(stdout);
  const bool selects_nothing =
      !result.is_forward && result.launches.empty() && result.ignored == 0 && result.without_new_code.empty();
  if (result.damage) {
    tell_user(*result.damage);
  } else if (result.is_forward && result.intervals.empty() && shard.index != 0) {
    tell_user(fmt::format("shard {}/{} is empty: the capture has fewer intervals than there are shards",
                          shard.index + 1, shard.count));
  } else if (selects_nothing && shard.index != 0) {
    tell_user(fmt::format("shard {}/{} is empty: fewer launches are selected than there are shards", shard.index + 1,
                          shard.count));
  } else if (selects_nothing) {
    tell_user("no recorded launch is selected; " + describe::kernels_seen(capture.processes()));
  }
}

}  // namespace reprise::cli
