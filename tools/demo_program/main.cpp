// An ordinary CUDA program for tools/demo. It uses the driver API, so that it also runs on the stand-in driver.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

extern "C" const char KERNELS[];

namespace {

constexpr unsigned kCount = 1 << 16;
constexpr unsigned kBlock = 256;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", result);
  std::exit(1);
}

template <class... Arguments>
void launch(CUmodule module, const char* name, Arguments... arguments) {
  CUfunction kernel = nullptr;
  void* pointers[] = {&arguments...};
  check(cuModuleGetFunction(&kernel, module, name));
  check(cuLaunchKernel(kernel, kCount / kBlock, 1, 1, kBlock, 1, 1, 0, nullptr, pointers, nullptr));
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUdeviceptr signal = 0;
  CUdeviceptr smoothed = 0;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, KERNELS));
  check(cuMemAlloc(&signal, kCount * sizeof(float)));
  check(cuMemAlloc(&smoothed, kCount * sizeof(float)));

  launch(module, "make_signal", signal, kCount);
  launch(module, "normalise", signal, 0.01F, kCount);
  launch(module, "smooth", signal, smoothed, kCount);
  launch(module, "normalise", smoothed, 2.0F, kCount);
  launch(module, "smooth", smoothed, signal, kCount);

  std::vector<float> result(kCount);
  check(cuMemcpyDtoH(result.data(), signal, kCount * sizeof(float)));
  std::printf("sum %.2f\n", std::accumulate(result.begin(), result.end(), 0.0));
}
