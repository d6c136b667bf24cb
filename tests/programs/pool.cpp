// Stream-ordered allocation on one stream, while another launches. With "waiting", the free follows a kernel that
// waits for the host.

#include "program.hpp"

namespace {

void free_behind_waiting_kernel(CUmodule module, CUstream stream) {
  volatile unsigned* flags = new_flags();
  CUdeviceptr scratch = 0;
  CHECK(cuMemAllocAsync(&scratch, kBytes, stream));
  launch({1, 1, stream}, kernel(module, "wait_for"), flags, flags + 1, flags + 2, 3000U);
  CHECK(cuMemFreeAsync(scratch, stream));
  flags[1] = 42;
  CHECK(cuCtxSynchronize());
  std::printf("the kernel saw %u\n", flags[2]);
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  CUstream owner = new_stream();
  CUstream other = new_stream();
  if (mode(argc, argv) == "waiting") return free_behind_waiting_kernel(module, owner), 0;

  const CUdeviceptr total = allocate();
  const CUdeviceptr unrelated = allocate();
  CHECK(cuMemsetD32Async(unrelated, 1, kCount, other));
  for (unsigned round = 0; round < 6; ++round) {
    CUdeviceptr scratch = 0;
    CHECK(cuMemAllocAsync(&scratch, kBytes << round % 3, owner));
    launch({.stream = owner}, kernel(module, "fill"), scratch, round);
    launch({.stream = owner}, kernel(module, "add"), scratch, total);
    launch({.stream = other}, kernel(module, kScale), unrelated, 3U);  // its scans read `scratch` too
    CHECK(cuMemFreeAsync(scratch, owner));
  }
  CHECK(cuCtxSynchronize());
  print_digest(total);
  print_digest(unrelated);
}
