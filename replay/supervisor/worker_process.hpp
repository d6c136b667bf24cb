#pragma once

#include <sys/types.h>
#include "capture/read/launch_filter.hpp"

#include <chrono>

#include "base/file.hpp"
#include "replay/supervisor/protocol.hpp"

namespace reprise::replay {

struct WorkerCommand {
  fs::path executable;  // calls run_worker() when its first argument is kWorkerVerb
  fs::path capture;
  capture::LaunchFilter filter{};
  std::vector<std::string> tool{};  // to run it under
};

// A running worker, as its supervisor sees it. It is killed when this goes.
class WorkerProcess {
 public:
  explicit WorkerProcess(const WorkerCommand& command);
  WorkerProcess(WorkerProcess&&) = delete;
  ~WorkerProcess() { stop(); }

  void send(const Job& job) const { channel_->send(to_line(job)); }
  // Nothing when the time runs out or the worker ends; ended() tells which.
  std::optional<Message> receive(std::optional<std::chrono::milliseconds> timeout);
  bool ended() const { return !channel_ || channel_->ended(); }
  // Returns how it ended, in words.
  std::string stop();
  // Lets it end by itself. Returns nothing if that was without an error.
  std::string finish();

 private:
  std::optional<Channel> channel_;
  pid_t pid_ = 0;
  bool has_failed_ = false;
};

}  // namespace reprise::replay
