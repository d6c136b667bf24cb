#include "replay/supervisor/worker_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace reprise::replay {

WorkerProcess::WorkerProcess(const WorkerCommand& command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot start the replay worker: {}", system_error());
  channel_.emplace(ends[0]);
  const Channel workers_end{ends[1]};

  // With randomisation on, an address that is taken in one worker is free in the next.
  constexpr unsigned long kQuery = 0xffffffff;
  const int own_personality = personality(kQuery);
  personality(own_personality & ~ADDR_NO_RANDOMIZE);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kMessageDescriptor);
  // Kernels may call printf, and standard output is for the report.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // The launcher of a recording has all signals blocked.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  std::vector<const char*> words;
  words.reserve(command.tool.size());
  for (const std::string& word : command.tool) words.push_back(word.c_str());
  words.insert(words.end(),
               {command.executable.c_str(), kWorkerVerb, command.capture.c_str(), command.filter.kernel.c_str(),
                command.filter.module.c_str(), command.filter.operation.c_str(), command.filter.at.c_str(), nullptr});
  errno = posix_spawnp(&pid_, words[0], &actions, &attributes, const_cast<char* const*>(words.data()), environ);
  const std::string problem = errno != 0 ? system_error() : "";
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  personality(own_personality);
  if (!problem.empty()) fail("cannot start {}: {}", words[0], problem);
}

std::optional<Message> WorkerProcess::receive(std::optional<std::chrono::milliseconds> timeout) {
  const auto line = channel_->receive(timeout);
  return line ? std::optional{parse_message(*line)} : std::nullopt;
}

std::string WorkerProcess::stop() {
  if (pid_ == 0) return {};
  if (!ended()) kill(pid_, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  has_failed_ = status != 0;
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
}

std::string WorkerProcess::finish() {
  channel_.reset();
  const std::string how = stop();
  return has_failed_ ? how : "";
}

}  // namespace reprise::replay
