// Five launches with a copy and a memset among them. An argument names the image to use.
// With WRONG_BUFFER set, the first launch fills the other buffer.

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start(argc > 1 ? argv[1] : "first.fatbin");
  const CUdeviceptr x = allocate();
  const CUdeviceptr y = allocate();
  launch(kernel(module, "fill"), std::getenv("WRONG_BUFFER") ? y : x, 1U);
  CHECK(cuMemsetD32(y + 70000, 9, 100));
  launch(kernel(module, "add"), x, y);
  launch(kernel(module, "stamp_build"), y);
  const std::vector<unsigned> patch(16, 5);
  CHECK(cuMemcpyHtoD(x + 65520, patch.data(), 64));  // across the edge of a chunk
  launch(kernel(module, kScale), y, 3U);
  launch(kernel(module, "add"), x, y);
  print_digest(y);
}
