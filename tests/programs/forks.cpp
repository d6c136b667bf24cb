// Forks before or after CUDA starts, with or without exec. The parent launches twice, and a child that can, once.

#include <sys/wait.h>
#include <unistd.h>

#include "program.hpp"

namespace {

void launch_once(unsigned seed) {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  launch(kernel(module, "fill"), values, seed);
  print_digest(values);
}

template <class Body>
void in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);  // with the exit handlers that it inherited
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("child ended with %d\n", status);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string when = mode(argc, argv);
  if (when == "child") return launch_once(7), 0;
  if (when == "before") {
    cuMemFree(0);  // reaches the hooks, and starts nothing
    in_child([] { launch_once(7); });
  }
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  launch(kernel(module, "fill"), values, 1U);
  for (int worker = 0; when == "after" && worker < 4; ++worker) {
    in_child([] {
      CUdeviceptr address = 0;
      std::printf("the child's allocation gives %d\n", cuMemAlloc(&address, 16));
    });
  }
  if (when == "exec") in_child([&] { execl(argv[0], argv[0], "child", nullptr); });
  launch(kernel(module, kScale), values, 3U);
  print_digest(values);
}
