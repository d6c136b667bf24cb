// Calls that the cuda.h of CUDA 13.0 lacks, between two launches. The "future" ones are the stand-in driver's own.

#include <dlfcn.h>

#include "program.hpp"

extern "C" {
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*, CUstream);
CUresult cuFutureFill(CUdeviceptr, size_t, CUstream, unsigned, unsigned, unsigned, unsigned, double);
CUresult cuFutureFree(CUdeviceptr);
}

namespace {

template <class Function>
Function* look_up(const char* name) {
  void* address = nullptr;
  CHECK(cuGetProcAddress(name, &address, 13050, 0, nullptr));
  if (address == nullptr) std::exit(8);
  return reinterpret_cast<Function*>(address);
}

void launch_with_attribute(CUfunction function, CUdeviceptr values, int id) {
  CUlaunchAttribute attribute{};
  attribute.id = static_cast<CUlaunchAttributeID>(id);
  attribute.value.pad[0] = 2;
  const CUlaunchConfig config{1, 1, 1, kBlock, 1, 1, 0, nullptr, &attribute, 1};
  void* arguments[] = {&values};
  CHECK(cuLaunchKernelEx(&config, function, arguments, nullptr));
}

void recapture(CUfunction function, CUdeviceptr values) {
  CUgraph graph = nullptr;
  std::size_t nodes = 0;
  CUstream stream = new_stream();
  CHECK(cuGraphCreate(&graph, 0));
  const auto begin =
      look_up<CUresult(CUstream, CUstreamCaptureMode, CUgraph, void*, void*)>("cuStreamBeginRecaptureToGraph");
  CHECK(begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, graph, nullptr, nullptr));
  launch({.stream = stream}, function, values);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphGetNodes(graph, nullptr, &nodes));
  std::printf("%zu nodes\n", nodes);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string how = mode(argc, argv);
  const auto host_function = look_up<CUresult(CUstream, CUhostFn, void*, unsigned)>("cuLaunchHostFunc");
  const auto by_proc_address = look_up<decltype(cuFutureFill)>("cuFutureFill");
  const auto by_dlsym =
      reinterpret_cast<decltype(&cuFutureFill)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuFutureFill"));

  CUmodule module = start();
  const CUdeviceptr values = allocate();
  const CUdeviceptr copy = allocate();
  const CUdeviceptr sums = allocate();
  launch(kernel(module, "fill"), values, 1U);
  if (how == "known") {
    CHECK(cuMemcpyWithAttributesAsync(copy, values, kBytes, nullptr, nullptr));
    CHECK(host_function(
        nullptr, [](void*) {}, nullptr, 0));
    recapture(kernel(module, "stamp_build"), values);
  }
  if (how == "linked") CHECK(cuFutureFill(copy, kCount, nullptr, 1, 2, 3, 4, 5.0));
  if (how == "proc_address") CHECK(by_proc_address(copy, kCount, nullptr, 1, 2, 3, 4, 5.0));
  if (how == "dlsym") CHECK(by_dlsym(copy, kCount, nullptr, 1, 2, 3, 4, 5.0));
  if (how == "free") CHECK(cuCtxSynchronize());
  if (how == "free") CHECK(cuFutureFree(values));
  if (how == "attribute") launch_with_attribute(kernel(module, "stamp_build"), values, std::stoi(argv[2]));
  launch(kernel(module, "add"), copy, sums);
  print_digest(sums);
}
