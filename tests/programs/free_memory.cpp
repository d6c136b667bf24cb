// Takes nearly all the memory that the driver says is free, before it has used any. With "array", part of it is an
// array with a texture.

#include "program.hpp"

int main(int argc, char** argv) {
  constexpr std::size_t kMargin = 8 << 20;
  constexpr std::size_t kWidth = 2048;
  CUmodule module = start();
  std::size_t left = 0;
  std::size_t total = 0;
  CHECK(cuMemGetInfo(&left, &total));
  const CUdeviceptr values = allocate();
  if (mode(argc, argv) == "array") {
    const CUDA_ARRAY3D_DESCRIPTOR shape{kWidth, kWidth, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0};
    CUDA_RESOURCE_DESC resource{};
    resource.resType = CU_RESOURCE_TYPE_ARRAY;
    CHECK(cuArray3DCreate(&resource.res.array.hArray, &shape));
    const CUDA_TEXTURE_DESC sampling{};
    CUtexObject texture = 0;
    CHECK(cuTexObjectCreate(&texture, &resource, &sampling, nullptr));
    left -= kWidth * kWidth * sizeof(unsigned);
  }
  launch(kernel(module, "fill"), values, 1U);
  CUdeviceptr rest = 0;
  CHECK(cuMemAlloc(&rest, left - kMargin));
  CHECK(cuMemFree(rest));
  launch(kernel(module, "stamp_build"), values);
  print_digest(values);
}
