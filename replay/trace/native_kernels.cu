// Kernels with instructions that only later GPUs have.

#include <cuda.h>

#include "spans.cuh"

namespace reprise::trace {

// It stands for a launch that lets the next one start at once, and writes its results at the last moment.
extern "C" __global__ void reprise_write_late(SpanParameters parameters) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  constexpr Word kDelayNs = 2'000'000;
  for (const Word start = now_ns(); now_ns() - start < kDelayNs;) __nanosleep(10'000);
  work_on_spans<false>(parameters);
}

// The Sanitizer API has no call that gives its version, and an older one accepts patches that it never calls.
extern "C" __global__ void reprise_test_sanitizer(const __grid_constant__ CUtensorMap map, const void* source,
                                                  unsigned source_size, int x, int y, unsigned box_size) {
#if __CUDA_ARCH__ >= 800
  __shared__ alignas(128) char tile[1024];
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(to + 512), "l"(source),
               "r"(source_size)
               : "memory");
#endif
#if __CUDA_ARCH__ >= 900
  __shared__ Word barrier;
  const auto at = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(box_size) : "memory");
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          to),
      "l"(&map), "r"(x), "r"(y), "r"(at)
      : "memory");
  unsigned is_done = 0;
  for (int tries = 0; tries < 1000 && is_done == 0; ++tries)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_done)
                 : "r"(at)
                 : "memory");
#endif
}

}  // namespace reprise::trace
