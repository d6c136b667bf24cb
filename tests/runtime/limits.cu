// What the runtime says, to check reprise against: the GPU's "properties", or the "occupancy" of some launches. With
// "refused", it breaks the limits that need a real compiler.

#include <string>

#include "common.cuh"

// Takes more than 64 registers, so a block of 1024 does not fit.
__global__ void hungry(float* values) {
  float held[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) held[i] = static_cast<volatile float*>(values)[i];
#pragma unroll
  for (int i = 0; i < 96; ++i) static_cast<volatile float*>(values)[i] = held[95 - i];
}

__global__ void __launch_bounds__(128) bounded(float* values) { values[0] = 1; }
__global__ void together(float* values) { values[0] = 1; }
__global__ void __cluster_dims__(2) paired(float* values) { values[0] = 1; }

__global__ void tiled(float* values) {
  __shared__ volatile float tile[5000];
  volatile float own[64];
  own[threadIdx.x % 64] = 1;
  tile[threadIdx.x] = 1;
  values[0] = tile[threadIdx.x] * own[threadIdx.x % 64];
}

void print_properties() {
  cudaDeviceProp gpu{};
  int clock = 0;
  int memory_clock = 0;
  check(cudaGetDeviceProperties(&gpu, 0));
  check(cudaDeviceGetAttribute(&clock, cudaDevAttrClockRate, 0));
  check(cudaDeviceGetAttribute(&memory_clock, cudaDevAttrMemoryClockRate, 0));
  const auto number = [](const char* key, size_t value) { std::printf("%s=%zu\n", key, value); };
  const auto shape = [](const char* key, const int* axes) {
    std::printf("%s=[%d,%d,%d]\n", key, axes[0], axes[1], axes[2]);
  };
  const auto truth = [](const char* key, int value) { std::printf("%s=%s\n", key, value ? "true" : "false"); };
  std::printf("name=%s\ncompute_capability=%d.%d\n", gpu.name, gpu.major, gpu.minor);
  number("memory", gpu.totalGlobalMem);
  number("multiprocessors", gpu.multiProcessorCount);
  number("warp_size", gpu.warpSize);
  number("threads_per_block", gpu.maxThreadsPerBlock);
  number("threads_per_multiprocessor", gpu.maxThreadsPerMultiProcessor);
  number("blocks_per_multiprocessor", gpu.maxBlocksPerMultiProcessor);
  number("registers_per_block", gpu.regsPerBlock);
  number("registers_per_multiprocessor", gpu.regsPerMultiprocessor);
  number("shared_per_block", gpu.sharedMemPerBlock);
  number("shared_per_block_opt_in", gpu.sharedMemPerBlockOptin);
  number("shared_per_multiprocessor", gpu.sharedMemPerMultiprocessor);
  number("constant_memory", gpu.totalConstMem);
  number("l2_cache", gpu.l2CacheSize);
  number("max_pitch", gpu.memPitch);
  number("texture_alignment", gpu.textureAlignment);
  number("texture_pitch_alignment", gpu.texturePitchAlignment);
  number("clock_khz", clock);
  number("memory_clock_khz", memory_clock);
  number("memory_bus_bits", gpu.memoryBusWidth);
  number("copy_engines", gpu.asyncEngineCount);
  shape("max_block", gpu.maxThreadsDim);
  shape("max_grid", gpu.maxGridSize);
  truth("ecc", gpu.ECCEnabled);
  truth("unified_addressing", gpu.unifiedAddressing);
  truth("host_mapping", gpu.canMapHostMemory);
}

// Prints "registers shared local blocks".
void launch_and_print(void (*kernel)(float*), int threads, int shared, float* values) {
  cudaFuncAttributes attributes{};
  int blocks = 0;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared));
  std::printf("%d %zu %zu %d\n", attributes.numRegs, attributes.sharedSizeBytes, attributes.localSizeBytes, blocks);
  kernel<<<1, threads, shared>>>(values);
}

int main(int, char** argv) {
  if (std::string{argv[1]} == "properties") return print_properties(), 0;
  float* values = zeroed<float>(96);
  if (std::string{argv[1]} == "occupancy") {
    launch_and_print(hungry, 200, 0, values);
    launch_and_print(bounded, 32, 0, values);
    launch_and_print(tiled, 64, 0, values);
    launch_and_print(tiled, 512, 70 << 10, values);
  } else {
    void* arguments[] = {&values};
    hungry<<<1, 1024>>>(values);
    bounded<<<1, 256>>>(values);
    paired<<<3, 32>>>(values);
    tiled<<<1, 32, 40 << 10>>>(values);
    cudaLaunchCooperativeKernel(reinterpret_cast<void*>(together), 100'000, 1024, arguments);
    together<<<1, 32>>>(values);
  }
  cudaGetLastError();
  check(cudaDeviceSynchronize());
}
