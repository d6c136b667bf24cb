// Kernels for the tests of `check` and `why`. The stand-in cannot patch host code, so there each access announces
// itself.

#include "kernel_macros.hpp"

#ifdef __CUDACC__
#define ANNOUNCE(place, flags, is_shared)
#else
#define ANNOUNCE(place, flags, is_shared) ::standin::announce_access(&(place), sizeof(place), flags, is_shared)
#endif
#define GET(place)             \
  (__extension__({             \
    ANNOUNCE(place, 1, false); \
    place;                     \
  }))
#define PUT(place, value)      \
  (__extension__({             \
    const auto put = (value);  \
    ANNOUNCE(place, 2, false); \
    (place) = put;             \
  }))
#define ADD(place, value)       \
  (__extension__({              \
    ANNOUNCE(place, 3, false);  \
    atomicAdd(&(place), value); \
  }))
#define OWN static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x)

static __device__ long long now_ns() {
#ifdef __CUDACC__
  long long time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#else
  return clock64();
#endif
}

KERNEL checked_fill(float* out, float value) { PUT(out[OWN], value); }

KERNEL checked_scale(float* out, const float* in, float factor) { PUT(out[OWN], GET(in[OWN]) * factor); }

KERNEL checked_divide(float* out, const float* over, const float* under) {
  PUT(out[OWN], GET(over[OWN]) / GET(under[OWN]));
}

// Every thread reads, and only the first `count` use what they read.
KERNEL checked_prefix(float* out, const volatile float* in, int count) {
  const float value = GET(in[OWN]);
  if (OWN < count) PUT(out[OWN], value);
}

KERNEL checked_gather(float* out, const float* in, const int* indices) { PUT(out[OWN], GET(in[GET(indices[OWN])])); }

KERNEL checked_scatter(float* out, const int* indices) { PUT(out[GET(indices[OWN])], 1.0F); }

KERNEL checked_far(float* out, const long long* offsets) { PUT(out[GET(offsets[OWN])], 1.0F); }

KERNEL checked_through(float* const* table) { PUT(GET(table[0])[OWN], GET(GET(table[1])[OWN])); }

KERNEL checked_pick(float* const* table, int which) { PUT(GET(table[which])[OWN], 1.0F); }

KERNEL checked_count(int* counter) { ADD(*counter, 1); }

KERNEL checked_recount(int* counter) {
  if (OWN == 0) PUT(*counter, 0);
  ADD(*counter, 1);
}

KERNEL checked_sum(float* sum, const float* in) { ADD(*sum, GET(in[OWN])); }

// Blocks take tickets in the order in which they run.
KERNEL checked_tickets(int* tickets, int* counter) {
  __nanosleep(clock64() % 1024);
  PUT(tickets[OWN], ADD(*counter, 1));
}

// The last block to finish adds up what all of them wrote.
KERNEL checked_total(float* total, float* parts, int* counter) {
  PUT(parts[blockIdx.x], 1.0F);
  __threadfence();
  if (ADD(*counter, 1) + 1 != static_cast<int>(gridDim.x)) return;
  for (unsigned block = 0; block < gridDim.x; ++block) PUT(*total, GET(*total) + GET(parts[block]));
}

KERNEL checked_sleep() {
  for (const long long start = now_ns(); now_ns() - start < 200'000'000;) __nanosleep(100'000);
}

// It gives up after 3 s.
KERNEL checked_await(const volatile float* flags) {
  for (const long long start = now_ns(); now_ns() - start < 3'000'000'000;)
    if (GET(flags[OWN]) != 0) return;
}

// The first warp clears the count with no barrier behind it.
KERNEL checked_shared(int* out) {
  __shared__ int count;
  if (threadIdx.x == 0) {
    __nanosleep(clock64() % 2048);
    ANNOUNCE(count, 2, true);
    count = static_cast<int>(clock64() % 1000);
  }
  ANNOUNCE(count, 3, true);
  const int ticket = atomicAdd(&count, 1);
  PUT(out[OWN], ticket);
}

// On the stand-in, no patch is called for its store, as for one by TMA.
KERNEL checked_unannounced(float* out, float value) { out[OWN] = value; }

KERNEL checked_release(float* out, float value) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  PUT(out[OWN], value);
}

KERNEL checked_depend(float* out, const volatile float* in, int waits) {
#if __CUDA_ARCH__ >= 900
  if (waits != 0) cudaGridDependencySynchronize();
#endif
  PUT(out[OWN], GET(in[OWN]) + static_cast<float>(waits));
}
