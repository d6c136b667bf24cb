// No arguments, padded and over-aligned structs, more than 4 KiB, and one buffer passed through `extra`.

#include <cstring>
#include <numeric>

#include "program.hpp"

int main() {
  CUmodule module = start();
  const CUdeviceptr out = allocate();
  CHECK(cuLaunchKernel(kernel(module, "no_arguments"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  launch(kernel(module, "odd_arguments"), 'a', Padded{'b', 2.0, 3}, OverAligned{{4, 5, 6}}, out, 'z');
  Huge huge{};
  std::iota(std::begin(huge.values), std::end(huge.values), 1);
  launch(kernel(module, "huge_argument"), huge, out);

  struct {
    CUdeviceptr values;
    unsigned factor;
  } packed{out, 0x01020305};
  std::size_t size = sizeof packed.values + sizeof packed.factor;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CHECK(cuLaunchKernel(kernel(module, kScale), kCount / kBlock, 1, 1, kBlock, 1, 1, 0, nullptr, nullptr, extra));
  print_digest(out);
}
