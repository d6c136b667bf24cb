// Virtual calls, function pointers and variables through the CUDA runtime. It is built in each way that changes how
// nvcc and the driver lay these out.

#include <new>

#include "common.cuh"

struct Step {
  __device__ virtual int apply(int value) const = 0;
};
struct Twice : Step {
  __device__ int apply(int value) const override { return 2 * value; }
};
struct Plus : Step {
  int amount;
  __device__ explicit Plus(int by) : amount{by} {}
  __device__ int apply(int value) const override { return value + amount; }
};

using Function = int (*)(int);
__device__ __noinline__ int square(int value) { return value * value; }
__device__ __noinline__ int negate(int value) { return -value; }
__device__ Function functions[2] = {square, negate};
__constant__ int offset = 1;
__managed__ int runs;

__global__ void construct(long long* storage, Step** steps) {
  steps[0] = new (storage) Plus{offset};
  steps[1] = new (storage + 4) Twice;
}

__global__ void call_virtually(Step* const* steps, int* values) {
  values[threadIdx.x] = steps[threadIdx.x % 2]->apply(values[threadIdx.x] + threadIdx.x);
  if (threadIdx.x == 0) ++runs;
}

__global__ void call_from_table(int* values) { values[threadIdx.x] = functions[threadIdx.x % 2](values[threadIdx.x]); }
__global__ void call_argument(Function function, int* values) { values[threadIdx.x] = function(values[threadIdx.x]); }
__global__ void keep_pointer(Function* kept) { *kept = functions[1]; }
__global__ void call_kept(const Function* kept, int* values) {
  values[threadIdx.x] = (*kept)(values[threadIdx.x]) + runs;
}

int main() {
  int* values = zeroed<int>(8);
  Step** steps = zeroed<Step*>(2);
  Function* kept = zeroed<Function>(1);
  const int seven = 7;
  check(cudaMemcpyToSymbol(offset, &seven, sizeof seven));
  construct<<<1, 1>>>(zeroed<long long>(8), steps);
  call_virtually<<<1, 8>>>(steps, values);
  call_from_table<<<1, 8>>>(values);
  Function first = nullptr;
  check(cudaMemcpyFromSymbol(&first, functions, sizeof first));
  call_argument<<<1, 8>>>(first, values);
  keep_pointer<<<1, 1>>>(kept);
  check(cudaDeviceSynchronize());
  runs += 100;
  call_kept<<<1, 8>>>(kept, values);
  print_total(values, 8);
}
