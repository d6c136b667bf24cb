// Launch 2 is given one buffer and writes to another. The mode says what happens to that other buffer next.
// With "copy", a copy does the writing. With "neighbour", another context does, and the launches are innocent.

#include <cudaProfiler.h>

#include <chrono>
#include <thread>

#include "program.hpp"

namespace {

void write_from_another_context(CUdeviceptr target) {
  CUcontext own = current_context();
  CUcontext other = nullptr;
  CHECK(cuCtxCreate(&other, nullptr, 0, 0));
  CUmodule module = nullptr;
  CHECK(cuModuleLoad(&module, image_path("first.fatbin").c_str()));
  const CUdeviceptr base = allocate();
  launch(Shape{1, 1}, kernel(module, "spin"), 300U);
  launch(kernel(module, "write_at_offset"), base, static_cast<long long>(target - base) / 4);
  CHECK(cuCtxSetCurrent(own));
}

void pause(int milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds{milliseconds}); }

}  // namespace

int main(int argc, char** argv) {
  const std::string next = mode(argc, argv);
  CUmodule module = start();
  CUfunction fill = kernel(module, "fill");
  const CUdeviceptr given = allocate();
  // These keep the two apart, and make audits rare.
  for (const std::size_t mebibytes : {4, 96, 4}) allocate(mebibytes << 20);
  const CUdeviceptr spare = allocate();
  const CUdeviceptr victim = allocate(3 * kBytes);
  const CUdeviceptr target = victim + 2 * kBytes;
  CHECK(cuProfilerStart());
  launch(fill, victim, 1U);
  if (next == "copied_before") CHECK(cuMemsetD32(target, 5, kCount));
  if (next == "neighbour") write_from_another_context(target);
  launch(fill, given, 2U);
  if (next == "neighbour") pause(600);
  if (next == "copied_before") {
    pause(3000);
    CHECK(cuMemFree(spare));  // with the audit that is due
  }
  if (next == "copy") CHECK(cuMemcpyDtoDAsync(target, given, kBytes, new_stream()));
  launch(kernel(module, "write_at_offset"), given,
         next == "copy" || next == "neighbour" ? 0LL : static_cast<long long>(target - given) / 4);
  CHECK(cuMemsetD32(victim, 5, 16));
  launch(fill, given, 3U);

  if (next == "used") launch(fill, victim, 4U);
  if (next == "freed") {
    CHECK(cuCtxSynchronize());
    CHECK(cuMemFree(victim));
  }
  if (CUipcMemHandle handle{}; next == "exported") CHECK(cuIpcGetMemHandle(&handle, victim));
  if (next == "abrupt") {
    CHECK(cuCtxSynchronize());
    std::_Exit(0);
  }
  if (next == "later") {
    pause(3000);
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
