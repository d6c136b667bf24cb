// Does what NCCL does behind a program's back: a thread writes pinned memory that a pointer on the GPU leads to.

#include <cuda.h>

#include <atomic>
#include <thread>

extern "C" [[gnu::visibility("default")]] int start_proxy() {
  void* buffer = nullptr;
  CUdeviceptr communicator = 0;
  if (cuMemHostAlloc(&buffer, 4096, 0) != CUDA_SUCCESS || cuMemAlloc(&communicator, sizeof buffer) != CUDA_SUCCESS)
    return 1;
  std::thread{[buffer] {
    for (;; std::this_thread::sleep_for(std::chrono::microseconds{20}))
      ++std::atomic_ref{*static_cast<unsigned*>(buffer)};
  }}.detach();
  return cuMemcpyHtoD(communicator, static_cast<const void*>(&buffer), sizeof buffer);
}
