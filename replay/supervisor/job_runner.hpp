#pragma once

#include "replay/supervisor/worker_process.hpp"

namespace reprise::replay {

// Sees jobs through, with as many workers as it takes: a fault kills its context, and only the end of a process stops a
// hung kernel.
class JobRunner {
 public:
  // Is given each message of the kinds `ready`, `result`, `ignored`, `lacks_new_code`, `progress`, `interval` and
  // `traced`.
  using Listener = std::function<void(Message)>;

  // Without a timeout, a launch may run for ever.
  JobRunner(WorkerCommand command, std::optional<std::chrono::milliseconds> timeout)
      : command_{std::move(command)}, timeout_{timeout} {}

  // A job with a trial leaves its worker running for the next, which must have the same settings. Throws an Error when
  // nothing can be replayed.
  void run(Job job, const Listener& listener);

  // Whether a worker gets all the addresses that the process had.
  bool can_have_addresses(Job job);

  // How the tool that the workers run under ended, if it ever did so with an error.
  const std::string& tool_failure() const { return tool_failure_; }

 private:
  Message::Kind supervise(Job& job, const Listener& listener);
  std::optional<std::chrono::milliseconds> limit_for(const Message& phase) const;
  results::ReplayedLaunch stuck_result(const Message& phase);
  void end_worker();

  WorkerCommand command_;
  std::optional<std::chrono::milliseconds> timeout_;
  std::optional<WorkerProcess> worker_;
  std::tuple<std::uint32_t, std::uint32_t, std::uint64_t> place_;  // its process, context and launch
  std::string tool_failure_;
};

}  // namespace reprise::replay
