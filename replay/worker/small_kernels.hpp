#pragma once

#include "replay/worker/gpu.hpp"

// Built from small_kernels.cu by reprise_embed() in CMake.
extern "C" const char reprise_small_kernels_ptx[];

namespace reprise::replay {

inline CUfunction load_small_kernel(const Gpu& gpu, const char* name) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  gpu.check(gpu.device.cuModuleLoadData(&module, reprise_small_kernels_ptx), "load reprise's kernels");
  gpu.check(gpu.device.cuModuleGetFunction(&kernel, module, name), "find reprise's kernels");
  return kernel;
}

}  // namespace reprise::replay
