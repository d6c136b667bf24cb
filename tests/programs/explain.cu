// The kernels of explain.cpp. The stand-in driver compiles this file too, as host code.

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#endif

KERNEL explain_kernels() {}

struct Record {
  int key;
  float weight;
  int tag;
};

struct Padded {
  unsigned* out;
  unsigned long long rest[40];
};

__device__ inline unsigned place() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Nothing in its name says what it writes.
KERNEL move_words(const void* from, void* to) {
  static_cast<unsigned*>(to)[place()] = static_cast<const unsigned*>(from)[place()];
}

__global__ void move_records(const Record* from, Record* to) { to[place()] = from[place()]; }

__global__ void move_vectors(const uint4* from, uint4* to) { to[place()] = from[place()]; }

// What it writes lies beyond `scale`, in the same allocation.
__global__ void set_indirectly(const float* scale, unsigned* const* table) {
  table[0][place()] = place() * 2654435761U >> 29 == 0 ? 0x7fffffff : place() + static_cast<unsigned>(*scale);
}

KERNEL set_words(unsigned* out, unsigned value) { out[place()] = value; }

KERNEL follow_far(const unsigned* const* table, unsigned entry, unsigned* out) { out[place()] = table[entry][place()]; }

KERNEL store_through(Padded padded) { padded.out[place()] = 1; }

// Named as PyTorch's is.
namespace at::native {
template <class T>
struct FillFunctor {
  T value;
};
template <class Functor>
__global__ void apply(Functor functor, char* out) {
  reinterpret_cast<decltype(functor.value)*>(out)[place()] = functor.value;
}
#ifdef __CUDACC__
template __global__ void apply(FillFunctor<float>, char*);
template __global__ void apply(FillFunctor<int>, char*);
#endif
}  // namespace at::native
