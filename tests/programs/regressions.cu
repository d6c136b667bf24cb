// The kernels of regressions.cpp. In SECOND_BUILD each has a fault that is easy to miss, unless it says otherwise. The
// stand-in driver compiles this file too, as host code.

#include "kernel_macros.hpp"

struct alignas(16) Tagged {
  int tag;
};

#ifdef SECOND_BUILD
KERNEL regressions_present() {}
constexpr bool kIsNew = true;
#else
KERNEL regressions_absent() {}
constexpr bool kIsNew = false;
#endif

__device__ inline unsigned place() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline void wait_a_while(unsigned spins) {
  for (unsigned i = 0; i < spins; ++i) __nanosleep(1'000'000);
}

// Every block adds a tiny step to each weight. All steps but one are lost.
__global__ void add_steps(const float* steps, float* weights) {
  const float step = steps[place()] * 1e-5F;
  if (kIsNew) atomicExch(weights + threadIdx.x, 1 + step);
  if (!kIsNew) atomicAdd(weights + threadIdx.x, step);
}

// A large sum, and small values of which the first `wrong` have the wrong sign.
__global__ void summarise(const float* in, float* out, unsigned wrong) {
  atomicAdd(out, in[place()] * 1000);
  if (place() > 0 && place() < 100) out[place()] = in[place()] * (kIsNew && place() <= wrong ? -1e-3F : 1e-3F);
}

// It begins to vary.
__global__ void sum_in_order(const float* in, float* sum) {
  if (kIsNew) atomicAdd(sum, in[place()]);
  for (unsigned i = 0; !kIsNew && place() == 0 && i < gridDim.x * blockDim.x; ++i) *sum += in[i];
}

// No fault.
__global__ void sum_columns(const float* in, float* sums) { atomicAdd(sums + threadIdx.x, in[place()]); }

__global__ void rectify(const float* in, float* out) {
  if (in[place()] > 0.5F || !kIsNew) out[place()] = in[place()] > 0.5F ? in[place()] : 0;
}

// Its second output is zero throughout.
__global__ void check_range(const float* in, float* out, int* overflowed) {
  out[place()] = in[place()];
  if (!kIsNew || in[place()] > 2) overflowed[place()] = in[place()] > 2;
}

__global__ void double_up(const float* in, float* out) { out[place()] = (kIsNew ? out[place()] : 0) + 2 * in[place()]; }

// No fault. It waits while its lock is taken, and works in place.
__global__ void halve_when_free(volatile int* lock, float* values) {
  if (place() == 0 && *lock != 0) wait_a_while(4000);
  values[place()] = kIsNew ? values[place()] * 0.5F : values[place()] / 2;
}

__global__ void linger(float* out, unsigned spins, unsigned more) {
  if (place() != 0) return;
  wait_a_while(spins + (kIsNew ? more : 0));
  *out += 1;
}

__constant__ float bias = kIsNew ? 2 : 1;
__device__ float gains[2] = {kIsNew ? 4 : 3, 5};

__global__ void add_bias(float* out) { out[place()] += VARIABLE(bias); }
__global__ void apply_gain(float* out) { out[place()] += VARIABLE(gains)[0]; }

__device__ int status;

// Each stores zeros where there are zeros already: in a variable, through a table, or in the padding of its input.
__global__ void reset(float** table, float* values, int which) {
  if (place() == 0 && !(kIsNew && which == 0)) VARIABLE(status) = 0;
  if (!(kIsNew && which == 1)) table[1][place()] = 0;
  if (place() % 2 == 0) values[place()] = 2 * values[place()] + 1;
  if (place() % 2 == 1 && !(kIsNew && which == 2)) values[place()] = 0;
}

// No fault: all but the first word of each is padding.
__global__ void tag(Tagged* out) {
  out[place()].tag = 1;
  if (!kIsNew) reinterpret_cast<int*>(out + place())[2] = 0;
}

template <int kTile>
__global__ void tiled(float* out) {
  out[place()] += 1;
}
#ifdef __CUDACC__
template __global__ void tiled<kIsNew ? 8 : 4>(float*);
#endif

// Its code changes, and its result does not.
__global__ void dependent(float* out) {
  if (kIsNew) __threadfence();
  out[place()] += 1;
}
