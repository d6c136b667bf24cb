// Three kernels of 100 us or more, each bound by something else, for bench_accuracy.py. ROUNDS scales `arithmetic`.

#include <cstdio>

#ifndef ROUNDS
#define ROUNDS 10000
#endif

constexpr unsigned kBlock = 256;
constexpr unsigned kStreamed = 1 << 26;
constexpr unsigned kCached = 1 << 20;

__global__ void streaming(const float* in, float* out) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  out[at] = 2 * out[at] + in[at];
}

// More rounds leave the result as it is, since it soon reaches its limit.
__global__ void arithmetic(float* values, float rate) {
  float value = values[blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll 50
  for (int round = 0; round < ROUNDS; ++round) value = value * rate + 1;
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

// Its table fits in the L2 cache.
__global__ void gathering(const float* table, float* out) {
  unsigned place = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int step = 0; step < 32; ++step) sum += table[(place = place * 1664525 + 1013904223) >> 11];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

int main() {
  float* in = nullptr;
  float* out = nullptr;
  for (float** buffer : {&in, &out}) {
    cudaMalloc(buffer, kStreamed * sizeof(float));
    cudaMemset(*buffer, 0x3c, kStreamed * sizeof(float));
  }
  // Twice, so that a profiler that leaves the cache alone has a warm one the second time.
  for (int turn = 0; turn < 2; ++turn) streaming<<<kStreamed / kBlock, kBlock>>>(in, out);
  for (int turn = 0; turn < 2; ++turn) arithmetic<<<kCached / kBlock, kBlock>>>(out + turn * kCached, 0.5F);
  for (int turn = 0; turn < 2; ++turn) gathering<<<kCached / kBlock, kBlock>>>(in, out + turn * kCached);
  const cudaError_t status = cudaDeviceSynchronize();
  if (status != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
