#include "replay/supervisor.hpp"

#include "base/draft_folder.hpp"
#include "base/quantity.hpp"
#include "capture/selection.hpp"
#include "import/relocation.hpp"
#include "replay/job_runner.hpp"
#include "replay/replayer.hpp"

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
        selection_{options.ranges, options.kernel_pattern},
        runner_{{options.worker_executable, capture.folder(), options.kernel_pattern, options.tool}, options.timeout} {}

  diff::ReplayResult run() {
    result_.damage = capture_.damage();
    result_.is_strict = options_.settings.strict;
    result_.new_files = texts_of(options_.settings.new_files);
    if (!result_.damage) selection_.check_against(capture_);
    if (selection_.ranges().empty()) result_.doubts = capture_.omissions();
    try {
      plan_ = make_plan(capture_, selection_, options_.shard);
      for (const Stretch& stretch : plan_.stretches) replay_stretch(stretch);
      if (!result_.damage) doubt_ranges();
    } catch (const capture::Damage& damage) {
      if (!result_.damage) result_.damage = damage.what();
    }
    std::ranges::sort(result_.launches, {}, [](const diff::ReplayedLaunch& launch) {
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
        result_.doubts.push_back(fmt::format("'{}' selects no launch that was recorded", options_.ranges[i]));
      } else if (options_.kernel_pattern.empty() && found < made) {
        result_.doubts.push_back(
            fmt::format("'{}' holds {} that went unrecorded", options_.ranges[i], counted(made - found, "launch")));
      } else if (!process.complete() && range.last >= process.index().seen) {
        result_.doubts.push_back(
            fmt::format("'{}' runs past the end of a process that is incomplete", options_.ranges[i]));
      }
    }
  }

  void add(diff::ReplayedLaunch launch) {
    result_.launches.push_back(std::move(launch));
    progress_(++done_, plan_.launches);
  }

  void leave_out(Kind why, const std::string& symbol) {
    ++(why == Kind::ignored ? result_.ignored : result_.without_new_code[symbol]);
    progress_(++done_, plan_.launches);
  }

  void replay_stretch(const Stretch& stretch) {
    const capture::Process& process = *stretch.process;
    if (!stretch.needs_gpu) {
      const diff::Rules rules{options_.settings.rules};
      return selection_.each_launch(process, [&](const capture::Launch& launch) {
        if (launch.context != stretch.context || launch.number < stretch.first || launch.number > stretch.last) return;
        if (rules.ignores(process.kernel(launch).symbol)) return leave_out(Kind::ignored, {});
        add(skipped(process, launch, reason_not_to_run(process, launch).value()));
      });
    }
    Job job{process.number(), stretch.context, options_.ranges, stretch.first, stretch.last, options_.device};
    job.settings = options_.settings;
    job.settings.has_tool = !options_.tool.empty();
    // A tool would report the faults of a try on too little memory.
    job.reach_first = stretch.launches <= kMostToReachFirst &&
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
  diff::ReplayResult result_;
};

}  // namespace

diff::ReplayResult replay_capture(const capture::Capture& capture, const ReplayOptions& options,
                                  const Progress& progress) {
  const capture::Process* process = imported::imported_process(capture);
  if (process == nullptr) return Supervisor{capture, options, progress}.run();

  diff::ReplayResult result;
  JobRunner probe{{options.worker_executable, capture.folder()}, options.timeout};
  if (probe.can_have_addresses({.process = process->number(), .ranges = {}, .device = options.device})) {
    result = Supervisor{capture, options, progress}.run();
  } else {
    imported::LoneLaunch launch = imported::read_lone_launch(*process);
    const diff::Relocation relocation = imported::relocate(launch);
    const DraftFolder moved = DraftFolder::temporary();
    imported::write_lone_launch(launch, moved.path());
    result = Supervisor{capture::Capture{moved.path()}, options, progress}.run();
    result.relocation = relocation;
  }
  result.imported_device = process->contexts().begin()->second.name;
  return result;
}

}  // namespace reprise::replay
