// The kernels of `bench --cold`, of whole graphs and of the self-test. The stand-in driver compiles this file too, as
// host code.

// It only reads, so that the kernel after it has no dirty lines to write back.
extern "C" __global__ void reprise_evict(unsigned long long* zeros, unsigned words) {
  unsigned long long all = 0;
  for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < words; at += gridDim.x * blockDim.x) all |= zeros[at];
  if (all != 0) zeros[0] = all;
}

extern "C" __global__ void reprise_tally(unsigned long long* total, unsigned long long more) { atomicAdd(total, more); }

extern "C" __global__ void reprise_self_test(unsigned* values) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  values[at] += at;
}
