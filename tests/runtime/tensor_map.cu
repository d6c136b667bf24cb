// A kernel whose only pointer to its input is inside a TMA descriptor: passed by value, and then from memory.

#include <cudaTypedefs.h>

#include <numeric>
#include <vector>

#include "common.cuh"

constexpr int kSide = 64;
constexpr int kTile = 16;

__device__ void add_tile(const CUtensorMap* map, int* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) int tile[kTile * kTile];
  __shared__ alignas(8) unsigned long long barrier;
  const auto tile_address = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  const auto barrier_address = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier_address) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_address),
                 "r"(kTile * kTile * 4));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %2}], [%3];" ::"r"(
            tile_address),
        "l"(map), "r"(kTile), "r"(barrier_address)
        : "memory");
  }
  __syncthreads();
  unsigned arrived = 0;
  for (const long long start = clock64(); !arrived && clock64() - start < 2'000'000'000;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(arrived)
                 : "r"(barrier_address)
                 : "memory");
  out[threadIdx.x] += tile[threadIdx.x];
#endif
}

__global__ void map_by_value(const __grid_constant__ CUtensorMap map, int* out) { add_tile(&map, out); }
__global__ void map_in_memory(const CUtensorMap* map, int* out) { add_tile(map, out); }

int main() {
  int* out = zeroed<int>(kTile * kTile);
  int* matrix = zeroed<int>(kSide * kSide);
  std::vector<int> numbers(kSide * kSide);
  std::iota(numbers.begin(), numbers.end(), 1);
  check(cudaMemcpy(matrix, numbers.data(), numbers.size() * sizeof(int), cudaMemcpyHostToDevice));

  void* encode = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault));
  CUtensorMap map;
  const cuuint64_t size[] = {kSide, kSide};
  const cuuint64_t stride[] = {kSide * sizeof(int)};
  const cuuint32_t box[] = {kTile, kTile};
  const cuuint32_t step[] = {1, 1};
  check(static_cast<cudaError_t>(reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, size, stride, box, step, CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));

  map_by_value<<<1, kTile * kTile>>>(map, out);
  CUtensorMap* stored = zeroed<CUtensorMap>(1);
  check(cudaMemcpy(stored, &map, sizeof map, cudaMemcpyHostToDevice));
  check(cudaMemset(matrix, 1, kSide * kSide * sizeof(int) / 2));
  map_in_memory<<<1, kTile * kTile>>>(stored, out);
  print_total(out, 4);
}
