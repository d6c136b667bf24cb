#include "replay/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.hpp"

namespace reprise::replay {

WorkerProcess::WorkerProcess(const fs::path& executable, const fs::path& capture, const std::string& kernel_pattern,
                             const Job& job) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot start the replay worker: {}", system_error());
  pipe_.emplace(ends[0], "the worker's pipe");
  const File write_end{ends[1], "the worker's pipe"};

  // With randomisation on, an address that is taken in one worker is free in the next.
  constexpr unsigned long kQuery = 0xffffffff;
  personality(personality(kQuery) & ~ADDR_NO_RANDOMIZE);
  std::signal(SIGCHLD, SIG_DFL);

  // Rules can be longer than an argument may be.
  const File job_file{memfd_create("reprise-job", MFD_CLOEXEC), "the worker's job"};
  job_file.append(bytes_of(to_line(job)));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, job_file.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, write_end.descriptor(), kMessageDescriptor);
  // Kernels may call printf, and standard output is for the report.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const std::array<const char*, 5> words{"reprise", kWorkerVerb, capture.c_str(), kernel_pattern.c_str(), nullptr};
  errno = posix_spawn(&pid_, executable.c_str(), &actions, nullptr, const_cast<char* const*>(words.data()), environ);
  const std::string problem = errno != 0 ? system_error() : "";
  posix_spawn_file_actions_destroy(&actions);
  if (!problem.empty()) fail("cannot start the replay worker {}: {}", executable.string(), problem);
}

std::optional<Message> WorkerProcess::receive(std::optional<std::chrono::milliseconds> timeout) {
  std::size_t newline = 0;
  while ((newline = received_.find('\n')) == std::string::npos) {
    pollfd readable{pipe_->descriptor(), POLLIN, 0};
    const int wait = timeout ? static_cast<int>(std::min<std::int64_t>(timeout->count(), INT32_MAX)) : -1;
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, wait)) == 0) return std::nullopt;
    std::array<char, 1 << 14> block{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(pipe_->descriptor(), block.data(), block.size()));
    ended_ = count <= 0;
    if (ended_) return std::nullopt;
    received_.append(block.data(), count);
  }
  Message message = parse_message(std::string_view{received_}.substr(0, newline));
  received_.erase(0, newline + 1);
  return message;
}

std::string WorkerProcess::stop() {
  if (pid_ == 0) return {};
  if (!ended_) kill(pid_, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
}

}  // namespace reprise::replay
