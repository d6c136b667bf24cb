#pragma once

#include <sys/types.h>

#include <chrono>

#include "base/file.hpp"
#include "replay/protocol.hpp"

namespace reprise::replay {

// A running worker, as its supervisor sees it. It is killed when this goes.
class WorkerProcess {
 public:
  WorkerProcess(const fs::path& executable, const fs::path& capture, const std::string& kernel_pattern, const Job& job);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  // Nothing when the time runs out or the worker ends; ended() tells which.
  std::optional<Message> receive(std::optional<std::chrono::milliseconds> timeout);
  bool ended() const { return ended_; }
  // Returns how it ended, in words.
  std::string stop();

 private:
  std::optional<File> pipe_;
  pid_t pid_ = 0;
  std::string received_;
  bool ended_ = false;
};

}  // namespace reprise::replay
