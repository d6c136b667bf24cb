// Two kernels on different streams that each wait for the other.

#include "program.hpp"

int main() {
  CUmodule module = start();
  const CUdeviceptr flags = allocate();
  const CUdeviceptr out = allocate();
  CUfunction wait_for = kernel(module, "wait_for");
  CUstream streams[2] = {};
  for (CUstream& stream : streams) CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  launch(kernel(module, "fill"), out, 1U);
  CHECK(cuCtxSynchronize());
  launch({1, 1, streams[0]}, wait_for, flags, flags + 4, out, 4000U);
  launch({1, 1, streams[1]}, wait_for, flags + 4, flags, out + 4, 4000U);
  CHECK(cuCtxSynchronize());
  print_digest(out);
}
