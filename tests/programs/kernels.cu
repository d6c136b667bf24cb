// The test programs' kernels. The stand-in driver compiles this file too, as host code. SECOND_BUILD gives a module
// with the same names and other results.

#include "kernel_macros.hpp"
#ifdef __CUDACC__
#include "kernel_types.hpp"
#endif

#ifdef SECOND_BUILD
KERNEL second_build() {}
constexpr unsigned kBuild = 2;
#else
KERNEL first_build() {}
constexpr unsigned kBuild = 1;
#endif

__constant__ unsigned weights[4] = {1, 1, 1, 1};
__device__ unsigned counter = 7;
__device__ unsigned* counter_alias = &counter;
__device__ char odd_sized[3];
__managed__ unsigned managed_total;

#ifdef __CUDACC__
__device__ unsigned char* dynamic_shared() {
  extern __shared__ unsigned char tile[];
  return tile;
}

__device__ unsigned cluster_size() {
  unsigned size = 1;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
#endif
  return size;
}

// The driver gives a cooperative launch the address of its barrier in these registers.
__device__ bool is_cooperative() {
  unsigned high, low;
  asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
  return (high | low) != 0;
}

__device__ long long nanoseconds() {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ __noinline__ unsigned recurse(unsigned depth) {
  volatile unsigned frame[64];
  for (unsigned i = 0; i < 64; ++i) frame[i] = depth;
  return depth == 0 ? 0 : recurse(depth - 1) + frame[depth % 64];
}
__device__ unsigned fetch(unsigned long long texture, Lookup lookup, unsigned x, unsigned y) {
  if (lookup == Lookup::linear) return tex1Dfetch<unsigned>(texture, y * kSide + x);
  if (lookup == Lookup::plane) return tex2D<unsigned>(texture, x, y);
  if (lookup == Lookup::second_layer) return tex2DLayered<unsigned>(texture, x, y, 1);
  return tex2DLod<unsigned>(texture, (x + 0.5F) / kSide, (y + 0.5F) / kSide, 1);
}
__device__ void add_to_surface(unsigned long long surface, unsigned x, unsigned y, unsigned value) {
  surf2Dwrite(surf2Dread<unsigned>(surface, x * 4, y) + value, surface, x * 4, y);
}
#else
inline unsigned fetch(unsigned long long texture, Lookup lookup, unsigned x, unsigned y) {
  if (lookup == Lookup::second_level) return standin::texel(texture, x / 2, y / 2, 0, 1);
  return lookup == Lookup::linear ? standin::texel(texture, y * kSide + x, 0, 0, 0)
                                  : standin::texel(texture, x, y, lookup == Lookup::second_layer, 0);
}
inline void add_to_surface(unsigned long long surface, unsigned x, unsigned y, unsigned value) {
  standin::texel(surface, x, y, 0, 0) += value;
}
inline unsigned char* dynamic_shared() { return reinterpret_cast<unsigned char*>(standin::running.dynamic_shared); }
inline unsigned cluster_size() { return standin::running.cluster_size; }
inline bool is_cooperative() { return standin::running.cooperative; }
inline long long nanoseconds() { return clock64(); }

inline unsigned recurse(unsigned depth) {
  if (depth * std::size_t{256} > standin::running.stack_size) standin::trap();
  return depth * (depth + 1) / 2;
}
#endif

__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL fill(unsigned* out, unsigned seed) {
  const unsigned mixed = (thread_index() + seed * 0x9e3779b9) * 0x85ebca6b;
  out[thread_index()] = (mixed ^ mixed >> 15) * 0xc2b2ae35;
}

KERNEL add(const unsigned* in, unsigned* out) { out[thread_index()] += in[thread_index()]; }

namespace tests {
template <class T>
__global__ void scale(T* values, T factor) {
  values[thread_index()] *= factor;
}
template __global__ void scale(unsigned* values, unsigned factor);
}  // namespace tests

KERNEL stamp_build(unsigned* out) {
  if (thread_index() == 100) out[thread_index()] += kBuild;
}

KERNEL add_bytes(unsigned char* bytes, unsigned long long count) {
  for (unsigned long long i = thread_index(); i < count; i += 1ULL * gridDim.x * blockDim.x) bytes[i] += i % 7 + 1;
}

KERNEL describe_launch(unsigned* out) { out[thread_index()] += cluster_size() * 10 + is_cooperative(); }

KERNEL use_shared(unsigned* out, unsigned size) {
  volatile unsigned char* own = dynamic_shared() + size - 1 - threadIdx.x;
  *own = threadIdx.x + 1;
  out[thread_index()] += *own;
}

KERNEL use_stack(unsigned* out, unsigned depth) { out[thread_index()] += recurse(depth); }

KERNEL no_arguments() { atomicAdd(&VARIABLE(counter), 1U); }

KERNEL odd_arguments(char first, Padded padded, OverAligned aligned, unsigned* out, char last) {
  out[thread_index()] +=
      first + padded.tag + static_cast<unsigned>(padded.weight) + padded.count + aligned.values[2] + last;
}

KERNEL huge_argument(Huge huge, unsigned* out) { out[thread_index()] += huge.values[1499 - threadIdx.x]; }

KERNEL use_variables(unsigned* out) {
  if (thread_index() != 0) return;
  *VARIABLE(counter_alias) += VARIABLE(weights)[2];
  out[0] = *static_cast<volatile unsigned*>(&VARIABLE(counter));
  VARIABLE(managed_total) += out[0];
  VARIABLE(odd_sized)[2] += 3;
}

// Right only if the pointer that the host was given, and the code, agree on where the variable is.
KERNEL bump_through(volatile unsigned* alias, unsigned* out) {
  if (thread_index() != 0) return;
  *alias = *alias + 5;
  out[1] = *static_cast<volatile unsigned*>(&VARIABLE(counter));
}

KERNEL leak_constant(const unsigned** out) { out[0] = VARIABLE(weights); }

KERNEL through_struct(Operands operands) {
  operands.to[thread_index()] += operands.from[thread_index()] + operands.extra;
}

KERNEL through_table(unsigned* const* table) { table[1][thread_index()] += table[0][thread_index()]; }

KERNEL walk_list(const Node* node, unsigned* out) {
  for (; node != nullptr; node = node->next) out[thread_index()] += node->values[thread_index()];
}

KERNEL base_and_offset(unsigned* base, long long offset) { base[thread_index()] += base[offset + thread_index()]; }

KERNEL write_at_offset(unsigned* base, long long offset) { base[offset + thread_index()] += 1; }

// A block for each row.
KERNEL sample(const unsigned long long* texture, Lookup lookup, unsigned* out) {
  out[thread_index()] += fetch(*texture, lookup, threadIdx.x, blockIdx.x);
}

KERNEL paint(unsigned long long surface, unsigned seed) {
  add_to_surface(surface, threadIdx.x, blockIdx.x, seed * thread_index());
}

KERNEL sum_atomically(float* sum) { atomicAdd(sum, 1.0F / static_cast<float>(1 + thread_index() % 1013)); }

KERNEL write_clock(long long* out) { out[thread_index()] = nanoseconds(); }

// Sets one flag and waits for another, and gives up after a while.
__device__ inline void exchange(volatile unsigned* mine, const volatile unsigned* theirs, unsigned* out,
                                unsigned milliseconds) {
  *mine = 1;
  __threadfence_system();
  for (const long long start = nanoseconds(); *theirs == 0 && nanoseconds() - start < milliseconds * 1'000'000LL;)
    __nanosleep(10000);
  *out = *theirs;
}

KERNEL wait_for(volatile unsigned* mine, const volatile unsigned* theirs, unsigned* out, unsigned milliseconds) {
  exchange(mine, theirs, out, milliseconds);
}

// Its name says that it only reads `in`.
__global__ void wait_in(volatile unsigned* mine, const unsigned* in, unsigned* out) {
  exchange(mine, in, out, 200);
  *out += kBuild;
}

// Its name says so too, but about every second launch writes there.
__global__ void cast_away(const unsigned* in, unsigned value) {
  if (nanoseconds() / 1000 % 2 == 0) *const_cast<unsigned*>(in) = value;
}

KERNEL delay(volatile unsigned* flag, unsigned milliseconds) {
  for (const long long start = nanoseconds(); *flag == 0; __nanosleep(10000))
    if (nanoseconds() - start > milliseconds * 1'000'000LL) *flag = 2;
}

// Named as NCCL names its kernels.
KERNEL ncclDevKernel_Exchange(volatile unsigned* mine, const volatile unsigned* theirs, unsigned* out,
                              unsigned milliseconds) {
  exchange(mine, theirs, out, milliseconds);
}

KERNEL spin(unsigned milliseconds) {
  for (const long long start = nanoseconds(); nanoseconds() - start < milliseconds * 1'000'000LL;) __nanosleep(10000);
}
