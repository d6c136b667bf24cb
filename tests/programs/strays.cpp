// Launch 2 is given one buffer and writes to another. The mode says what happens to that other buffer next.
// With "copy", a copy does the writing.

#include <cudaProfiler.h>

#include <chrono>
#include <thread>

#include "program.hpp"

int main(int argc, char** argv) {
  const std::string next = mode(argc, argv);
  CUmodule module = start();
  CUfunction fill = kernel(module, "fill");
  const CUdeviceptr given = allocate();
  // These keep the two apart, and make audits rare.
  for (const std::size_t mebibytes : {4, 96, 4}) allocate(mebibytes << 20);
  const CUdeviceptr victim = allocate(3 * kBytes);
  const CUdeviceptr target = victim + 2 * kBytes;
  CHECK(cuProfilerStart());
  launch(fill, victim, 1U);
  launch(fill, given, 2U);
  if (next == "copy") CHECK(cuMemcpyDtoDAsync(target, given, kBytes, new_stream()));
  launch(kernel(module, "write_at_offset"), given, next == "copy" ? 0LL : static_cast<long long>(target - given) / 4);
  CHECK(cuMemsetD32(victim, 5, 16));
  launch(fill, given, 3U);

  if (next == "used") launch(fill, victim, 4U);
  if (next == "freed") {
    CHECK(cuCtxSynchronize());
    CHECK(cuMemFree(victim));
  }
  if (next == "later") {
    std::this_thread::sleep_for(std::chrono::seconds{2});
    launch(fill, given, 4U);
  }
  if (next == "unrecorded") {
    CHECK(cuProfilerStop());
    launch(fill, target, 4U);
    CHECK(cuProfilerStart());
  }
  launch(fill, given, 5U);
  print_digest(given);
}
