// Makes calls that the driver refuses, and prints its answers. Two launches succeed.

#include "program.hpp"

#define SHOW(call) std::printf("%s: %d\n", #call, call)

int main() {
  CUdeviceptr address = 0;
  SHOW(cuMemAlloc(&address, 16));  // before cuInit
  CUmodule module = start();
  CUdeviceptr values = allocate();
  CUfunction fill = kernel(module, "fill");
  unsigned seed = 1;
  void* arguments[] = {&values, &seed};
  launch(fill, values, 1U);

  SHOW(cuMemAlloc(nullptr, 16));
  SHOW(cuMemAlloc(&address, 0));
  SHOW(cuMemAlloc(&address, std::size_t{1} << 50));
  SHOW(cuMemAllocHost(nullptr, 16));
  SHOW(cuMemFree(values + 256));
  SHOW(cuMemFreeHost(reinterpret_cast<void*>(values)));  // a live address, and the wrong call
  SHOW(cuMemHostRegister(nullptr, 16, 0));
  SHOW(cuMemHostUnregister(&seed));
  SHOW(cuMemcpyHtoD(16, &seed, sizeof seed));
  SHOW(cuMemcpy2D(nullptr));
  CUmodule other = nullptr;
  SHOW(cuModuleLoadData(&other, nullptr));
  SHOW(cuModuleLoadData(&other, "not an image"));
  SHOW(cuModuleLoad(&other, "/no/such/file"));
  SHOW(cuModuleGetGlobal(&address, nullptr, module, "no_such_variable"));
  SHOW(cuStreamCreate(nullptr, 0));
  SHOW(cuEventRecord(nullptr, nullptr));

  CHECK(cuMemsetD32(values, 5, 10));  // which only the snapshot for a refused launch sees
  SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  SHOW(cuLaunchKernel(fill, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr));
  SHOW(cuLaunchKernel(fill, 0, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  SHOW(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 1 << 20, nullptr, arguments, nullptr));
  SHOW(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  SHOW(cuLaunchKernelEx(nullptr, fill, arguments, nullptr));

  launch(kernel(module, kScale), values, 3U);
  print_digest(values);
}
