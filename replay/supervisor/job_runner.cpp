#include "replay/supervisor/job_runner.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"

namespace reprise::replay {

using Kind = Message::Kind;

constexpr int kAttemptsAtAddresses = 4;

void JobRunner::run(Job job, const Listener& listener) {
  const auto [process, context, launch] = std::exchange(place_, {job.process, job.context, job.first_launch});
  if (!job.trial || process != job.process || context != job.context || launch > job.first_launch) end_worker();
  for (int attempt = 1; job.first_launch <= job.last_launch;) {
    job.last_attempt = attempt >= kAttemptsAtAddresses;
    const Kind end = supervise(job, listener);
    if (end != Kind::finished || !job.trial) end_worker();
    if (end == Kind::finished) return;
    attempt = end == Kind::addresses_taken ? attempt + 1 : 1;
  }
}

bool JobRunner::can_have_addresses(Job job) {
  job.only_reserves = true;
  for (int attempt = 0; attempt < kAttemptsAtAddresses; ++attempt) {
    const Kind end = supervise(job, {});
    end_worker();
    if (end == Kind::finished) return true;
  }
  return false;
}

// A tool writes its report as the worker ends.
void JobRunner::end_worker() {
  if (worker_ && !command_.tool.empty())
    if (std::string failure = worker_->finish(); !failure.empty()) tool_failure_ = std::move(failure);
  worker_.reset();
}

// Moves the job on past every launch that got a result.
Kind JobRunner::supervise(Job& job, const Listener& listener) {
  if (!worker_) worker_.emplace(command_);
  worker_->send(job);
  std::optional<Message> in_progress;
  bool is_partial = false;
  // False if it has to run again, with all its memory.
  const auto conclude = [&](Message message) {
    if (is_partial && message.launch.value().phase == results::Phase::launch) return job.reach_first = false;
    job.first_launch = message.launch.value().number + 1;
    listener(std::move(message));
    return true;
  };
  for (;;) {
    auto message = worker_->receive(in_progress ? limit_for(*in_progress) : std::nullopt);
    if (in_progress && !in_progress->pattern.empty() && (!message || message->kind == Kind::restart)) {
      job.unsafe_patterns.push_back(in_progress->pattern);
      return Kind::restart;
    }
    if (!message && !in_progress)
      fail("{} ({})",
           command_.tool.empty() ? "the replay worker died between launches"
                                 : command_.tool[0] + " ended before the replay did",
           worker_->stop());
    if (!message) {
      conclude({Kind::result, {}, stuck_result(*in_progress)});
      return Kind::restart;
    }
    if (const auto& launch = message->launch; message->kind == Kind::phase)
      log_debug("replaying launch {}: {}", launch->number, name_of(launch->phase.value()));
    in_progress = message->kind == Kind::phase ? message : std::nullopt;
    is_partial = message->is_partial;
    if (message->kind == Kind::interval) std::erase(job.forward.value().intervals, message->interval.value().number);
    if (message->kind == Kind::ready || message->kind == Kind::progress || message->kind == Kind::interval ||
        message->kind == Kind::traced) {
      listener(std::move(*message));
    } else if (message->kind == Kind::result || message->kind == Kind::ignored ||
               message->kind == Kind::lacks_new_code) {
      if (!conclude(std::move(*message))) return Kind::restart;
    } else if (message->kind == Kind::damage) {
      throw capture::Damage{message->text};
    } else if (message->kind == Kind::error) {
      throw Error{message->text};
    } else if (message->kind != Kind::phase) {
      return message->kind;
    }
  }
}

// A launch that is known to be slow gets more time. One on a pattern may wait for a lock that the pattern has set.
std::optional<std::chrono::milliseconds> JobRunner::limit_for(const Message& phase) const {
  constexpr int kSlowest = 4;
  constexpr std::chrono::seconds kOnPattern{2};
  if (phase.launch.value().phase != results::Phase::launch) return std::nullopt;
  const std::chrono::milliseconds slow{kSlowest * phase.took_ms};
  if (!phase.pattern.empty()) return slow + kOnPattern;
  return timeout_ ? std::optional{std::max(*timeout_, slow)} : std::nullopt;
}

results::ReplayedLaunch JobRunner::stuck_result(const Message& phase) {
  results::ReplayedLaunch launch = phase.launch.value();
  const bool has_died = worker_->ended();
  const std::string how = worker_->stop();
  if (has_died) {
    launch.verdict = Verdict::skipped;
    launch.reason = fmt::format("{}: the replay worker died ({})", name_of(launch.phase.value()), how);
  } else if (launch.reason.empty()) {
    launch.reason = fmt::format("launch: still running after {}{}; raise --timeout if it needs longer",
                                format_duration(limit_for(phase).value()),
                                launch.verdict == Verdict::hang ? "" : ", although it finished when it was recorded");
  }
  return launch;
}

}  // namespace reprise::replay
