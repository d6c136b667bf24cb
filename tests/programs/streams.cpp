// Threads that launch on streams of their own, default ones too, while they allocate, copy and free.

#include <thread>

#include "program.hpp"

namespace {

void work(CUcontext context, CUmodule module, CUdeviceptr total, unsigned seed) {
  CHECK(cuCtxSetCurrent(context));
  for (unsigned round = 0; round < 5; ++round) {
    CUstream stream = CU_STREAM_PER_THREAD;
    if (seed % 2 == 0) CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUdeviceptr scratch = 0;
    CHECK(cuMemAlloc(&scratch, 2 * kBytes));
    launch({.stream = stream}, kernel(module, "fill"), scratch, seed + round);
    CHECK(cuMemcpyDtoDAsync(scratch + kBytes, scratch, kBytes, stream));
    CHECK(cuMemsetD32Async(scratch + kBytes, round, 100, stream));
    launch({.stream = stream}, kernel(module, "add"), scratch + kBytes, total);
    CHECK(cuMemsetD32Async(scratch, seed, kCount, stream));
    CUevent done = nullptr;
    CHECK(cuEventCreate(&done, 0));
    CHECK(cuEventRecord(done, stream));
    if (seed % 2 == 0) CHECK(cuStreamDestroy(stream));  // with its work still queued
    CHECK(cuEventSynchronize(done));
    CHECK(cuEventDestroy(done));
    CHECK(cuMemFree(scratch));
  }
}

}  // namespace

int main() {
  CUmodule module = start();
  CUcontext context = nullptr;
  CHECK(cuCtxGetCurrent(&context));
  const std::vector<CUdeviceptr> totals{allocate(), allocate(), allocate(), allocate()};
  std::vector<std::thread> threads;
  threads.reserve(totals.size());
  for (unsigned i = 0; i < totals.size(); ++i) threads.emplace_back(work, context, module, totals[i], i);
  for (std::thread& thread : threads) thread.join();
  for (const CUdeviceptr total : totals) print_digest(total);
}
