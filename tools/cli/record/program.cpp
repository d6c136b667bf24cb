#include "cli/record/program.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <sstream>

#include "base/log.hpp"

namespace reprise::cli {
namespace {

[[noreturn]] void become(const fs::path& executable, const Words& words) {
  constexpr int kCannotExecute = 126;
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(executable.c_str(), arguments.data());
  tell_user(fmt::format("cannot run {}: {}", executable.string(), system_error()));
  _exit(kCannotExecute);
}

}  // namespace

fs::path find_program(const std::string& name) {
  const auto is_runnable = [](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path);
  };
  if (name.find('/') != std::string::npos) {
    if (is_runnable(name)) return name;
    fail("cannot run {}: {}", name, fs::exists(name) ? "it is not an executable file" : "it does not exist");
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders{path != nullptr ? path : "/bin:/usr/bin"};
  for (std::string folder; std::getline(folders, folder, ':');)
    if (fs::path candidate = fs::path{folder.empty() ? "." : folder} / name; is_runnable(candidate)) return candidate;
  fail("cannot run {}: it is not on PATH; for a program in this folder, type ./{}", name, name);
}

int run_program(const fs::path& executable, const Words& words, const std::function<void()>& prepare,
                const std::function<void()>& started) {
  sigset_t handled;
  sigset_t original;
  sigfillset(&handled);
  // Job control stops the launcher along with the program.
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&handled, signal);
  sigprocmask(SIG_BLOCK, &handled, &original);
  const auto child_handler = std::signal(SIGCHLD, SIG_DFL);

  const pid_t child = fork();
  if (child < 0) fail("cannot start {}: {}", executable.string(), system_error());
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that the launcher cannot pass on itself
    std::signal(SIGCHLD, child_handler);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    prepare();
    become(executable, words);
  }
  started();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t received{};
    // What the terminal sends goes to the whole process group, so the program has it already.
    if (sigwaitinfo(&handled, &received) > 0 && received.si_signo != SIGCHLD && received.si_code != SI_KERNEL)
      kill(child, received.si_signo);
  }
  return status;
}

std::string ending_text(int wait_status) {
  return WIFSIGNALED(wait_status) ? fmt::format("by a signal ({})", strsignal(WTERMSIG(wait_status)))
                                  : fmt::format("with status {}", WEXITSTATUS(wait_status));
}

int pass_on_status(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{};  // ours would replace the program's
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  return 128 + signal;
}

}  // namespace reprise::cli
