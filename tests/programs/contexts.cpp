// A reset of the primary context, and a second context beside it.

#define CUDA_ENABLE_DEPRECATED
#include "program.hpp"

namespace {

void use(CUmodule module, unsigned seed) {
  const CUdeviceptr values = allocate();
  launch(kernel(module, "fill"), values, seed);
  launch(kernel(module, "stamp_build"), values);
  print_digest(values);
}

}  // namespace

int main() {
  use(start("first.fatbin"), 1);
  CHECK(cuDevicePrimaryCtxReset(0));
  CUmodule in_primary = start("second.fatbin");
  use(in_primary, 2);

  CUcontext second = nullptr;
  CUmodule in_second = nullptr;
  CHECK(cuCtxCreate(&second, nullptr, 0, 0));
  CHECK(cuModuleLoad(&in_second, image_path("first.fatbin").c_str()));
  use(in_second, 3);
  CHECK(cuCtxDestroy(second));
  use(in_primary, 4);

  // The new context may get the old one's handle.
  for (const unsigned seed : {5, 6}) {
    CHECK(cuCtxCreate(&second, nullptr, 0, 0));
    CHECK(cuModuleLoad(&in_second, image_path("second.fatbin").c_str()));
    use(in_second, seed);
    CHECK(cuCtxDetach(second));
  }
}
