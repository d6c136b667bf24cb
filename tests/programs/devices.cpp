// Two GPUs with peer access, which take turns, and pinned memory that both use. With "hidden", a pointer to the other
// GPU's memory lies in a table.

#include <algorithm>

#include "program.hpp"

namespace {

struct Gpu {
  explicit Gpu(CUdevice device) {
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, image_path("first.fatbin").c_str()));
    values = allocate();
    stream = new_stream();
  }

  template <class... Arguments>
  void run(const char* name, Arguments... arguments) const {
    CHECK(cuCtxSetCurrent(context));
    launch({.stream = stream}, kernel(module, name), arguments...);
  }

  void finish() const {
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuCtxSynchronize());
  }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUdeviceptr values = 0;
  CUstream stream = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  CHECK(cuInit(0));
  const Gpu first{0};
  unsigned* pinned = nullptr;
  CHECK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), kBytes));
  std::fill_n(pinned, kCount, 3);
  const Gpu second{1};
  CHECK(cuCtxEnablePeerAccess(first.context, 0));

  const CUdeviceptr landing = allocate();
  for (unsigned round = 0; round < 3; ++round) {
    first.run("fill", first.values, round);
    first.run("add", pinned, first.values);
    second.run("add", pinned, second.values);
    // It lands while the second GPU's launch may still be running, which must not get the blame.
    CHECK(cuCtxSetCurrent(first.context));
    CHECK(cuMemcpyPeerAsync(landing, second.context, first.values, first.context, kBytes, first.stream));
    first.finish();
    second.run("add", landing, second.values);
    second.run("add", second.values, first.values);
    second.finish();
    first.run(kScale, first.values, 3U);
  }
  first.finish();
  CHECK(cuCtxSetCurrent(second.context));
  CHECK(cuCtxDisablePeerAccess(first.context));
  if (mode(argc, argv) == "hidden") {
    CHECK(cuCtxEnablePeerAccess(first.context, 0));
    const CUdeviceptr entries[] = {first.values, second.values};
    CHECK(cuMemcpyHtoD(landing, entries, sizeof entries));
    second.run("through_table", landing);
  }
  second.finish();
  print_digest(second.values);
  first.finish();
  print_digest(first.values);
}
