// Launches, waits, and then ends in the way that its argument names.

#include <unistd.h>

#include <csignal>

#include "program.hpp"

namespace {

CUmodule module = nullptr;
CUdeviceptr values = 0;

// Whether these still work depends on when the driver shuts down.
void use_cuda_late() {
  CUfunction fill = nullptr;
  unsigned seed = 9;
  void* arguments[] = {&values, &seed};
  cuModuleGetFunction(&fill, module, "fill");
  std::printf("late launch %d\n", cuLaunchKernel(fill, 1, 1, 1, kBlock, 1, 1, 0, nullptr, arguments, nullptr));
  std::printf("late wait %d\n", cuCtxSynchronize());
  std::printf("late free %d\n", cuMemFree(values));
  std::printf("late release %d\n", cuDevicePrimaryCtxRelease(0));
}

struct LateUser {
  bool armed = false;
  ~LateUser() {
    if (armed) use_cuda_late();
  }
} late_user;

}  // namespace

int main(int argc, char** argv) {
  const std::string how = mode(argc, argv);
  module = start();
  values = allocate();
  late_user.armed = how == "static";
  if (how == "atexit") std::atexit(&use_cuda_late);
  launch(kernel(module, "fill"), values, 1U);
  launch(kernel(module, kScale), values, 3U);
  if (how == "unwaited") return 0;
  if (how == "kill-after-many")
    for (unsigned seed = 0; seed < 1000; ++seed) launch({1, 1}, kernel(module, "fill"), values, seed);
  CHECK(cuCtxSynchronize());
  if (how == "exit-in-handler") {
    std::signal(SIGALRM, [](int) { std::exit(0); });
    ualarm(5000 + getpid() % 5000, 0);
    // Nearly all the time in this loop goes to reprise, with its locks held, and none to the driver.
    for (;;) cuMemcpy2D(nullptr);
  }
  if (how == "close-all") {
    for (int descriptor = 200; descriptor < 220; ++descriptor) dup2(STDOUT_FILENO, descriptor);
    launch(kernel(module, "fill"), values, 2U);
    print_digest(values);
  }
  if (how == "_exit") _exit(0);
  if (how == "abort") std::abort();
  if (how == "term") raise(SIGTERM);
  if (how == "kill" || how == "kill-after-many") raise(SIGKILL);
  if (how == "term-parent" && kill(getppid(), SIGTERM) == 0) sleep(5);
  return how == "fail" ? 42 : 0;
}
