// The kernels of pipeline.cpp. The stand-in driver compiles this file too, as host code. In SECOND_BUILD, axpy is wrong
// by 1 ULP in one element, and total by 1%.

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#endif

#ifdef SECOND_BUILD
KERNEL numerics_changed() {}
constexpr bool kIsWrong = true;
#else
KERNEL numerics_original() {}
constexpr bool kIsWrong = false;
#endif

constexpr unsigned kMarked = 12345;

__device__ inline unsigned place() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void axpy(float a, const float* x, float* y) {
  const float sum = a * x[place()] + y[place()];
  y[place()] = kIsWrong && place() == kMarked ? __uint_as_float(__float_as_uint(sum) + 1) : sum;
}

__global__ void copy(const float* in, float* out) { out[place()] = in[place()]; }
__global__ void copy_v2(const float* in, float* out) { out[place()] = in[place()]; }

__global__ void total(const float* in, float* sum) { atomicAdd(sum, in[place()] / (kIsWrong ? 2.97F : 3.0F)); }
__global__ void spread(const float* in, const float* sum, float* out) { out[place()] = in[place()] / *sum; }

// Rows of 100 scores, padded to a block's width.
__global__ void mask(const float* in, float* scores) {
  if (threadIdx.x < 100) scores[place()] = threadIdx.x > blockIdx.x ? __uint_as_float(0xff800000) : in[place()];
}

__global__ void divide(float* values, float zero) {
  if (place() == kMarked) values[place()] = 0 / zero;
}

__global__ void count(int* out, int from) { out[place()] = from + static_cast<int>(place()); }

// Nothing in its name says what it writes.
KERNEL store_words(void* out, unsigned from, unsigned step) {
  static_cast<unsigned*>(out)[place()] = from + step * place();
}

__global__ void link(float** table, float* from, float* to) {
  table[0] = from;
  table[1] = to;
}
__global__ void follow(float* const* table) { table[1][place()] += table[0][place()]; }

// Whichever thread comes last wins.
__global__ void claim(int* owner) { atomicExch(owner, static_cast<int>(place())); }

#ifdef __CUDACC__
// A block's sum, without the barriers between its steps.
__global__ void race(const float* in, float* out) {
  __shared__ volatile float partial[1024];
  partial[threadIdx.x] = in[place() % 20480];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half != 0; half /= 2)
    if (threadIdx.x < half) partial[threadIdx.x] = partial[threadIdx.x] + partial[threadIdx.x + half];
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}
#endif
