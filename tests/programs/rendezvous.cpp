// Work that waits: "kernels" or "collectives" on two streams for each other, or a stream for a "value" or a "callback"
// that the host gives only once the other stream is done. With "ordered", the program puts two streams in order itself.

#include <thread>

#include "program.hpp"

namespace {

struct Work {
  CUmodule module = start();
  CUdeviceptr out = allocate();
  CUdeviceptr other = allocate();
  CUstream first = new_stream();
  CUstream second = new_stream();
  CUfunction scale = kernel(module, kScale);
};

// A kernel that needs neither runs between the two.
void meet(const Work& work, const char* name) {
  CUfunction exchange = kernel(work.module, name);
  const CUdeviceptr flags = allocate();
  for (const CUdeviceptr at : {0, 8}) {
    launch({1, 1, work.first}, exchange, flags + at, flags + at + 4, work.out + at, 4000U);
    std::this_thread::sleep_for(std::chrono::milliseconds{50});  // for that one to start
    launch({.stream = work.second}, work.scale, work.other, 3U);
    launch({1, 1, work.second}, exchange, flags + at + 4, flags + at, work.out + at + 4, 4000U);
    CHECK(cuCtxSynchronize());
    launch(work.scale, work.out, 5U);
    CHECK(cuCtxSynchronize());
  }
}

void await_flag(void* flag) {
  for (int tries = 0; tries < 4000 && *static_cast<volatile unsigned*>(flag) == 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  std::printf("the callback saw %u\n", *static_cast<volatile unsigned*>(flag));
}

void wait_for_host(const Work& work, bool in_callback, bool with_launch_behind) {
  volatile unsigned* flag = new_flags();
  CHECK(cuMemsetD32Async(work.out, 9, 10, work.first));
  if (in_callback) CHECK(cuLaunchHostFunc(work.first, await_flag, const_cast<unsigned*>(flag)));
  if (!in_callback)
    CHECK(cuStreamWaitValue32(work.first, reinterpret_cast<CUdeviceptr>(flag), 1, CU_STREAM_WAIT_VALUE_GEQ));
  if (with_launch_behind) launch({.stream = work.first}, work.scale, work.out, 7U);
  launch({.stream = work.second}, work.scale, work.other, 3U);
  CHECK(cuStreamSynchronize(work.second));
  *flag = 1;
  CHECK(cuCtxSynchronize());
}

// With an event, by the legacy stream, and on the host. The first kernel outlasts the hold.
void order_by_hand(const Work& work) {
  CUevent event = nullptr;
  CUstream blocking = nullptr;
  CHECK(cuEventCreate(&event, 0));
  CHECK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  launch({1, 1, work.first}, kernel(work.module, "spin"), 700U);
  CHECK(cuMemsetD32Async(work.out, 9, 10, work.first));
  CHECK(cuEventRecord(event, work.first));
  CHECK(cuStreamWaitEvent(blocking, event, 0));
  launch({.stream = blocking}, work.scale, work.out, 3U);
  launch(work.scale, work.out, 5U);
  CHECK(cuMemsetD32Async(work.out, 4, 5, blocking));
  CHECK(cuStreamSynchronize(blocking));
}

}  // namespace

int main(int argc, char** argv) {
  const Work work;
  const std::string kind = mode(argc, argv);
  launch(kernel(work.module, "fill"), work.other, 1U);
  CHECK(cuCtxSynchronize());
  if (kind == "kernels") meet(work, "wait_for");
  if (kind == "collectives") meet(work, "ncclDevKernel_Exchange");
  if (kind == "ordered") order_by_hand(work);
  for (const bool with_launch_behind : {false, true})
    if (kind == "value" || kind == "callback") wait_for_host(work, kind == "callback", with_launch_behind);
  launch({.stream = work.second}, kernel(work.module, "add"), work.other, work.out);
  CHECK(cuCtxSynchronize());
  print_digest(work.out);
  if (const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS")) std::printf("%s connection\n", connections);
}
