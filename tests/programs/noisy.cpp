// A launch whose result varies: "atomics" sums floats in any order, and "clock" writes the time.

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr out = allocate();
  if (mode(argc, argv) == "atomics") launch({2000}, kernel(module, "sum_atomically"), out);
  if (mode(argc, argv) == "clock") launch({1, 1}, kernel(module, "write_clock"), out);
  CHECK(cuCtxSynchronize());
}
