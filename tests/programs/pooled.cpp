// One block, cut up as a framework's allocator would: an input, a text, an output, another text, and a second output.

#include "program.hpp"

int main() {
  CUmodule module = start("numerics-first.fatbin");
  const CUdeviceptr block = allocate(2 << 20);
  const CUdeviceptr middle = block + kBytes + 512;
  const CUdeviceptr last = middle + kBytes + 512;
  CHECK(cuMemsetD8(block, 0, 2 << 20));
  const std::vector<float> values(kCount, 1.1F);
  CHECK(cuMemcpyHtoD(block, values.data(), kBytes));
  for (const CUdeviceptr buffer : {block, middle, last}) CHECK(cuMemcpyHtoD(buffer + kBytes, "a neighbour", 11));
  launch(kernel(module, "_Z4copyPKfPf"), block, middle);
  launch(kernel(module, "_Z4copyPKfPf"), middle, last);
  CHECK(cuCtxSynchronize());
}
