#include "replay/supervisor.hpp"

#include "base/quantity.hpp"
#include "capture/selection.hpp"
#include "replay/replayer.hpp"
#include "replay/worker_process.hpp"

namespace reprise::replay {
namespace {

using Kind = Message::Kind;

constexpr int kAttemptsAtAddresses = 4;
// More launches than this tend to reach most of the memory between them.
constexpr std::uint64_t kMostToReachFirst = 64;

class Supervisor {
 public:
  Supervisor(const capture::Capture& capture, const ReplayOptions& options, const Progress& progress)
      : capture_{capture}, options_{options}, progress_{progress}, selection_{options.ranges, options.kernel_pattern} {}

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
    job.reach_first =
        stretch.launches <= kMostToReachFirst && plan_.launches < capture_.total(&capture::Index::recorded);
    for (int attempt = 1; job.first_launch <= job.last_launch;) {
      job.last_attempt = attempt >= kAttemptsAtAddresses;
      const Kind end = supervise(job);
      if (end == Kind::finished) return;
      attempt = end == Kind::addresses_taken ? attempt + 1 : 1;
    }
  }

  // Runs one worker, and moves the job on past every launch that got a result.
  Kind supervise(Job& job) {
    WorkerProcess worker{options_.worker_executable, capture_.folder(), options_.kernel_pattern, job};
    std::optional<diff::ReplayedLaunch> in_progress;
    bool is_partial = false;
    // False if it has to run again, with all its memory.
    const auto conclude = [&](diff::ReplayedLaunch launch) {
      if (is_partial && launch.phase == diff::Phase::launch) return job.reach_first = false;
      job.first_launch = launch.number + 1;
      add(std::move(launch));
      return true;
    };
    for (;;) {
      const bool is_running = in_progress && in_progress->phase == diff::Phase::launch;
      auto message = worker.receive(is_running ? std::optional{options_.timeout} : std::nullopt);
      if (!message) {
        if (!in_progress) fail("the replay worker died between launches ({})", worker.stop());
        conclude(stuck_result(std::move(*in_progress), worker));
        return Kind::restart;
      }
      in_progress = message->kind == Kind::phase ? message->launch : std::nullopt;
      is_partial = message->is_partial;
      if (message->kind == Kind::ready) {
        result_.gpu = message->text;
      } else if (message->kind == Kind::result) {
        if (!conclude(message->launch.value())) return Kind::restart;
      } else if (message->kind == Kind::ignored || message->kind == Kind::lacks_new_code) {
        job.first_launch = message->launch.value().number + 1;
        leave_out(message->kind, message->launch->symbol);
      } else if (message->kind == Kind::damage) {
        throw capture::Damage{message->text};
      } else if (message->kind == Kind::error) {
        throw Error{message->text};
      } else if (message->kind != Kind::phase) {
        return message->kind;
      }
    }
  }

  diff::ReplayedLaunch stuck_result(diff::ReplayedLaunch launch, WorkerProcess& worker) const {
    if (worker.ended()) {
      launch.verdict = Verdict::skipped;
      launch.reason = fmt::format("{}: the replay worker died ({})", name_of(launch.phase.value()), worker.stop());
    } else if (launch.verdict == Verdict::hang) {
      launch.reason = fmt::format("launch: still running after {}; raise --timeout if it needs longer",
                                  format_duration(options_.timeout));
    }
    return launch;
  }

  const capture::Capture& capture_;
  const ReplayOptions& options_;
  const Progress& progress_;
  capture::Selection selection_;
  Plan plan_;
  std::uint64_t done_ = 0;
  diff::ReplayResult result_;
};

}  // namespace

diff::ReplayResult replay_capture(const capture::Capture& capture, const ReplayOptions& options,
                                  const Progress& progress) {
  return Supervisor{capture, options, progress}.run();
}

}  // namespace reprise::replay
