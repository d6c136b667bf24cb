// A good launch, then one that goes wrong: a "fault", or a "hang" that the program does not wait for.

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  CUfunction fill = kernel(module, "fill");
  launch(fill, values, 1U);
  if (mode(argc, argv) == "hang") return launch({1, 1}, kernel(module, "spin"), 4000U), 0;
  launch(kernel(module, "add"), values, values - (CUdeviceptr{1} << 36));
  std::printf("%d\n", cuCtxSynchronize());
  std::fflush(stdout);
  std::abort();
}
