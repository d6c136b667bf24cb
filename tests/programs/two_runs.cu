// The kernels of two_runs.cpp. The stand-in driver compiles this file too, as host code. In SECOND_BUILD, `ramp` writes
// other values, `twice` is other code with the same result, and the local kernel has the name from another folder.

#ifdef __CUDACC__
#include "kernel_types.hpp"
#define KERNEL extern "C" __global__ void
#endif

#undef LOCAL_KERNEL
#ifdef SECOND_BUILD
KERNEL two_runs_changed() {}
constexpr bool kIsChanged = true;
#define LOCAL_KERNEL _ZN31_GLOBAL__N__0c51d2b8_4_a_cu_ptr5localEPi
#else
KERNEL two_runs_original() {}
constexpr bool kIsChanged = false;
#define LOCAL_KERNEL _ZN31_GLOBAL__N__e7a679af_4_a_cu_ptr5localEPi
#endif

__device__ inline int index_in_grid() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

KERNEL LOCAL_KERNEL(int* out) { out[index_in_grid()] += 3; }

KERNEL set(int* out, int from) { out[index_in_grid()] = from + index_in_grid(); }

KERNEL ramp(int* out, int first) { out[first + index_in_grid()] = kIsChanged ? -1 : 1 + index_in_grid(); }

KERNEL twice(const int* in, int* out) {
  if (!kIsChanged || index_in_grid() < 1 << 30) out[index_in_grid()] = 2 * in[index_in_grid()];
}

KERNEL spread(const void** out, const void* address) { out[index_in_grid()] = address; }

KERNEL mix(int* out, int value) { out[index_in_grid()] = 3 * out[index_in_grid()] + value; }

KERNEL store_far(char* base, long long distance, int value) { *reinterpret_cast<int*>(base + distance) = value; }

KERNEL weigh(Padded padded, int* out, int extra) { out[index_in_grid()] = padded.tag + padded.count + extra; }

// Says that it has started, and waits until the host lets it go on.
KERNEL await_host(volatile unsigned* flags, int* out) {
  flags[0] = 1;
  __threadfence_system();
  while (flags[1] == 0) __nanosleep(10000);
  *out += 1;
}
