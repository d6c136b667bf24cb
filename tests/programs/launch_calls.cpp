// One launch by each call. The kernel's result depends on its cluster, and on whether it is cooperative.

#define CUDA_ENABLE_DEPRECATED
#include "program.hpp"

int main() {
  CUmodule module = start();
  CUfunction describe = kernel(module, "describe_launch");
  CUdeviceptr out = allocate();
  void* arguments[] = {&out};
  const auto launch_with = [&](CUlaunchAttributeID id, CUlaunchAttributeValue value) {
    CUlaunchAttribute attribute{id, {}, value};
    const CUlaunchConfig config{4, 1, 1, kBlock, 1, 1, 0, nullptr, &attribute, 1};
    CHECK(cuLaunchKernelEx(&config, describe, arguments, nullptr));
    print_digest(out);
  };
  CUevent done = nullptr;
  CHECK(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));

  launch(describe, out);
  CHECK(cuLaunchCooperativeKernel(describe, 4, 1, 1, kBlock, 1, 1, 0, nullptr, arguments));
  launch_with(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1});
  launch_with(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {.clusterDim = {2, 1, 1}});
  launch_with(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {.programmaticStreamSerializationAllowed = 1});
  launch_with(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT, {.launchCompletionEvent = {done, 0}});

  CHECK(cuFuncSetBlockShape(describe, kBlock, 1, 1));
  CHECK(cuParamSetv(describe, 0, &out, sizeof out));
  CHECK(cuParamSetSize(describe, sizeof out));
  CHECK(cuLaunchGrid(describe, 3, 1));
  print_digest(out);
}
