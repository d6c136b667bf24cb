// The demo's kernels: normalise a signal, then smooth it. PLANTED_BUG builds the faulty version.

#ifndef KERNEL  // the stand-in driver compiles this file too, as host code
#define KERNEL extern "C" __global__ void
#endif

KERNEL make_signal(float* signal, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) signal[i] = static_cast<float>(i * 37 % 101);
}

KERNEL normalise(float* signal, float scale, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) signal[i] *= scale;
}

KERNEL smooth(const float* signal, float* smoothed, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
#ifdef PLANTED_BUG
  const bool is_last = threadIdx.x + 1 == blockDim.x;  // the end of a block is not the end of the signal
#else
  const bool is_last = i + 1 == count;
#endif
  smoothed[i] = (signal[i] + signal[is_last ? i : i + 1]) / 2;
}

// Tells the two builds apart by name.
#ifdef PLANTED_BUG
KERNEL demo_with_bug() {}
#else
KERNEL demo_without_bug() {}
#endif
