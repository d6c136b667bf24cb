#include "replay/supervisor/supervisor.hpp"

#include "base/quantity.hpp"
#include "replay/supervisor/job_runner.hpp"
#include "replay/worker/replayer.hpp"

namespace reprise::replay {
namespace {

using Kind = Message::Kind;

// More launches than this tend to reach most of the memory between them.
constexpr std::uint64_t kMostToReachFirst = 64;

class Supervisor {
 public:
  Supervisor(const capture::Capture& capture, const ReplayOptions& options, const Progress& progress)
      : capture_{capture},
        options_{options},
        progress_{progress},
        selection_{options.ranges, options.filter},
        runner_{{options.worker_executable, capture.folder(), options.filter, options.tool}, options.timeout} {}

  results::ReplayResult run() {
    result_.damage = capture_.damage();
    result_.is_strict = options_.settings.strict;
    result_.new_files = texts_of(options_.settings.new_files);
    if (!result_.damage) selection_.check_against(capture_);
    if (selection_.ranges().empty()) result_.warnings = capture_.omissions();
    try {
      plan_ = make_plan(capture_, selection_, options_.shard);
      for (const LaunchBatch& batch : plan_.batches) replay_batch(batch);
      if (!result_.damage) doubt_ranges();
    } catch (const capture::Damage& damage) {
      if (!result_.damage) result_.damage = damage.what();
    }
    std::ranges::sort(result_.launches, {}, [](const results::ReplayedLaunch& launch) {
      return std::pair{launch.process, launch.number};
    });
    return std::move(result_);
  }

 private:
  // A range asks for every launch in it, unless a kernel pattern narrows it.
  void doubt_ranges() {
    for (std::size_t i = 0; i < selection_.ranges().size(); ++i) {
      const capture::LaunchRange& range = selection_.ranges()[i];
      const capture::Process& process = *capture_.find(range.process);
      const std::uint64_t found = plan_.found_in_range[i];
      const std::uint64_t made = std::min(range.last, process.index().seen - 1) + 1 - range.first;
      if (found == 0) {
        result_.warnings.push_back(fmt::format("'{}' selects no launch that was recorded", options_.ranges[i]));
      } else if (options_.filter.is_empty() && found < made) {
        result_.warnings.push_back(
            fmt::format("'{}' holds {} that went unrecorded", options_.ranges[i], counted(made - found, "launch")));
      } else if (!process.complete() && range.last >= process.index().seen) {
        result_.warnings.push_back(
            fmt::format("'{}' runs past the end of a process that is incomplete", options_.ranges[i]));
      }
    }
  }

  void add(results::ReplayedLaunch launch) {
    result_.launches.push_back(std::move(launch));
    progress_(++done_, plan_.launches);
  }

  void leave_out(Kind why, const std::string& symbol) {
    ++(why == Kind::ignored ? result_.ignored : result_.without_new_code[symbol]);
    progress_(++done_, plan_.launches);
  }

  void replay_batch(const LaunchBatch& batch) {
    const capture::Process& process = *batch.process;
    if (!batch.needs_gpu) {
      const analysis::Rules rules{options_.settings.rules};
      return selection_.each_launch(process, [&](const capture::Launch& launch) {
        if (launch.context != batch.context || launch.number < batch.first || launch.number > batch.last) return;
        if (rules.ignores(process.kernel(launch).symbol)) return leave_out(Kind::ignored, {});
        add(skipped(process, launch, reason_not_to_run(process, launch, true).value()));
      });
    }
    Job job{process.number(), batch.context, options_.ranges, batch.first, batch.last, options_.device};
    job.settings = options_.settings;
    job.settings.has_tool = !options_.tool.empty();
    // A tool would report the faults of a try on too little memory.
    job.reach_first = batch.launches <= kMostToReachFirst &&
                      plan_.launches < capture_.total(&capture::Index::recorded) && options_.tool.empty();
    runner_.run(job, [&](Message message) {
      if (message.kind == Kind::ready) result_.gpu = message.text;
      if (message.kind == Kind::result) add(std::move(message.launch.value()));
      if (message.kind == Kind::ignored || message.kind == Kind::lacks_new_code)
        leave_out(message.kind, message.launch.value().symbol);
    });
    result_.tool_failure = runner_.tool_failure();
  }

  const capture::Capture& capture_;
  const ReplayOptions& options_;
  const Progress& progress_;
  capture::Selection selection_;
  JobRunner runner_;
  Plan plan_;
  std::uint64_t done_ = 0;
  results::ReplayResult result_;
};

}  // namespace

results::ReplayResult replay_capture(const capture::Capture& capture, const ReplayOptions& options,
                                     const Progress& progress) {
  return Supervisor{capture, options, progress}.run();
}

}  // namespace reprise::replay
