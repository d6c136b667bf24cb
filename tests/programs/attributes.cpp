// Launches that fail unless a function's attributes and the context's limits are as the program set them.

#include "program.hpp"

int main() {
  constexpr unsigned kShared = 60 << 10;
  CUmodule module = start();
  const CUdeviceptr out = allocate();

  CUfunction function = kernel(module, "use_shared");
  CHECK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kShared));
  CHECK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 75));
  launch({.shared = kShared}, function, out, kShared);

  CUlibrary library = nullptr;
  CUkernel from_library = nullptr;
  CHECK(cuLibraryLoadFromFile(&library, image_path("second.fatbin").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&from_library, library, "use_shared"));
  CHECK(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kShared + 1024, from_library, 0));
  launch({.shared = kShared + 1024}, reinterpret_cast<CUfunction>(from_library), out, kShared + 1024);

  CHECK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 << 10));
  launch({.blocks = 1}, kernel(module, "use_stack"), out, 20U);
  print_digest(out);
}
