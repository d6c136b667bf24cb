// A module that uses the device heap, for two_runs.cpp. The stand-in driver compiles this file too, as host code.

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#endif

KERNEL pass_through_heap(int* out, int value) {
  auto* kept = static_cast<int*>(malloc(sizeof value));
  *static_cast<volatile int*>(kept) = value;
  *out = 1;
  free(kept);
}
