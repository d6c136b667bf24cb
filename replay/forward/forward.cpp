#include "replay/forward/forward.hpp"

#include <numeric>

#include "capture/write/process_writer.hpp"
#include "replay/forward/intervals.hpp"
#include "replay/supervisor/job_runner.hpp"

namespace reprise::replay {
namespace {

using results::ReplayedInterval;

ReplayOptions without_selection(ReplayOptions options) {
  options.ranges.clear();
  options.filter = {};
  options.shard = {};
  return options;
}

// Runs each launch that the drift starts at alone, to learn by how much it varies.
void explain_drift(const capture::Capture& capture, const ReplayOptions& options, ReplayedInterval& interval,
                   results::ReplayResult& result) {
  constexpr std::uint32_t kReplays = 16;
  const auto ignore = [](std::uint64_t, std::uint64_t) {};
  ReplayOptions alone = without_selection(options);
  alone.settings.repeat = kReplays;
  for (const std::uint64_t launch : interval.varying_launches) {
    alone.ranges = {fmt::format("{}:{}", interval.process, launch)};
    const Regenerated regenerated{capture, alone, ignore, Regenerated::Wanted::as_replayed};
    std::vector<results::ReplayedLaunch> judged = replay_capture(regenerated.capture(), alone, ignore).launches;
    interval.reason += fmt::format("; launch {} varies between replays", launch);
    if (judged.empty() || judged[0].verdict != Verdict::nondeterministic) return;
    const results::ReplayedLaunch& varying = result.launches.emplace_back(std::move(judged[0]));
    if (varying.is_undecided) return;
    interval.reason += varying.beyond_rounding ? ", which a rule accepts" : ", by float rounding";
  }
  interval.outcome = interval.gap.empty() ? ReplayedInterval::Outcome::rounding : ReplayedInterval::Outcome::skipped;
  if (!interval.gap.empty()) interval.reason += "; and later " + interval.gap;
}

}  // namespace

void run_intervals(const capture::Process& process, const ReplayOptions& options, ForwardJob forward,
                   const Progress& progress, results::ReplayResult& result) {
  if (options.timeout) forward.timeout_ms = options.timeout->count();
  const std::uint64_t start = forward.intervals.empty() ? 0 : first_launch_of(process, forward.intervals.front());
  const std::uint64_t end = forward.intervals.empty() ? 0 : first_launch_of(process, forward.intervals.back() + 1);
  Job job{.process = process.number(), .ranges = options.ranges, .device = options.device};
  if (forward.nan) job.settings.rules = options.settings.rules;
  job.forward = std::move(forward);
  JobRunner{{options.worker_executable, process.files().folder().parent_path(), options.filter}, options.timeout}.run(
      job, [&](Message message) {
        if (message.kind == Message::Kind::ready) result.gpu = message.text;
        if (message.kind == Message::Kind::progress) progress(message.reached - start, end - start);
        if (message.launch) result.launches.push_back(std::move(*message.launch));
        if (message.interval) result.intervals.push_back(std::move(*message.interval));
      });
}

results::ReplayResult replay_forward(const capture::Capture& capture, const ReplayOptions& options,
                                     const Progress& progress) {
  results::ReplayResult result;
  result.is_forward = true;
  result.is_strict = options.settings.strict;
  result.warnings = capture.omissions();
  result.damage = capture.damage();
  try {
    for (const capture::Process& process : capture.processes()) {
      if (process.info().state != capture::StateLevel::checkpoint) continue;
      const auto border = [&](std::uint64_t shard) {
        return static_cast<std::uint32_t>((interval_count(process) * shard + options.shard.count - 1) /
                                          options.shard.count);
      };
      ForwardJob forward{std::vector<std::uint32_t>(border(options.shard.index + 1) - border(options.shard.index))};
      std::iota(forward.intervals.begin(), forward.intervals.end(), border(options.shard.index));
      if (!forward.intervals.empty()) run_intervals(process, options, std::move(forward), progress, result);
    }
    for (ReplayedInterval& interval : result.intervals)
      if (!interval.varying_launches.empty()) explain_drift(capture, options, interval, result);
  } catch (const capture::Damage& damage) {
    if (!result.damage) result.damage = damage.what();
  }
  // What follows the last checkpoint is seldom more than frees.
  std::erase_if(result.intervals, [](const ReplayedInterval& interval) {
    return interval.outcome == ReplayedInterval::Outcome::exact && interval.launches == 0 && !interval.was_compared();
  });
  return result;
}

void find_failed(const capture::Capture& capture, ReplayOptions& options, const Progress& progress) {
  if (!capture.is_of_checkpoints()) return capture::resolve_failed(capture, options.ranges);
  if (std::ranges::count(options.ranges, "failed") == 0) return;
  results::ReplayResult result;
  for (const capture::Process& process : capture.processes())
    if (const auto interval = result.launches.empty() ? process.index().failed_interval : std::nullopt)
      run_intervals(process, without_selection(options), {{*interval}}, progress, result);
  if (result.launches.empty())
    fail("no launch of {} fails in a forward replay as it did in the program; 'reprise replay' says how far that gets",
         capture.folder().string());
  std::ranges::replace(options.ranges, "failed",
                       fmt::format("{}:{}", result.launches[0].process, result.launches[0].number));
}

Regenerated::Regenerated(const capture::Capture& source, const ReplayOptions& options, const Progress& progress,
                         Wanted wanted) {
  if (options.ranges.empty() && options.filter.is_empty())
    fail(
        "a capture of checkpoints has to be replayed forward to each launch that this needs; name some, or give "
        "--kernel");
  if (const auto damage = source.damage()) throw capture::Damage{*damage};
  const capture::Selection selection{options.ranges, options.filter};
  selection.check_against(source);
  const fs::path folder = folder_.path() / "regenerated.reprise";
  create_or_join(folder, source.manifest());
  for (const capture::Process& process : source.processes()) {
    if (!selection.span(process) || process.info().state != capture::StateLevel::checkpoint) continue;
    ForwardJob forward{.regenerate_into = copy_of(bytes_of(folder.native()))};
    if (wanted == Wanted::as_replayed) forward.last_launch = selection.ranges().at(0).last;
    forward.goes_past_drift = wanted == Wanted::as_replayed;
    forward.only_reached = wanted != Wanted::as_recorded;
    selection.each_launch(process, [&](const capture::Launch& launch) {
      const std::uint32_t interval = interval_of(process, launch.number);
      if (forward.intervals.empty() || forward.intervals.back() != interval) forward.intervals.push_back(interval);
    });
    results::ReplayResult unused;
    run_intervals(process, options, std::move(forward), progress, unused);
  }
  capture_.emplace(folder);
}

}  // namespace reprise::replay
