// Copies to and from the host whose bytes the host cannot read at the call: through pinned memory that the stream has
// yet to fill, with rows, larger than reprise's room for them, and by a graph. With "wide", a launch is given much
// pinned memory.

#include <algorithm>
#include <numeric>

#include "program.hpp"

namespace {

void offload(CUfunction add, CUdeviceptr values, CUdeviceptr total, unsigned* pinned, CUstream stream) {
  CHECK(cuMemcpyDtoHAsync(pinned, total, kBytes, stream));
  CHECK(cuMemcpyHtoDAsync(values, pinned, kBytes, stream));
  launch({.stream = stream}, add, values, total);
}

void copy_rows(CUdeviceptr values, std::vector<unsigned>& host) {
  CUDA_MEMCPY3D box{};
  box.srcMemoryType = CU_MEMORYTYPE_HOST;
  box.srcHost = host.data();
  box.srcPitch = 64;
  box.srcHeight = 5;
  box.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  box.dstDevice = values;
  box.dstPitch = 512;
  box.dstHeight = 7;
  box.dstXInBytes = 8;
  box.WidthInBytes = 40;
  box.Height = 3;
  box.Depth = 2;
  CHECK(cuMemcpy3D(&box));
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  CUfunction add = kernel(module, "add");
  const CUdeviceptr values = allocate();
  const CUdeviceptr total = allocate();
  CUstream stream = new_stream();
  unsigned* pinned = nullptr;
  const bool is_wide = mode(argc, argv) == "wide";
  CHECK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), is_wide ? 40 << 20 : kBytes));
  if (is_wide) launch(kernel(module, "fill"), pinned, 1U);
  std::vector<unsigned> host((mode(argc, argv) == "large" ? 70 << 20 : kBytes) / sizeof(unsigned));
  std::iota(host.begin(), host.end(), 1);

  const CUdeviceptr uploaded = allocate(host.size() * sizeof(unsigned));
  CHECK(cuMemcpyHtoD(uploaded, host.data(), host.size() * sizeof(unsigned)));
  launch(add, uploaded + (host.size() - kCount) * sizeof(unsigned), total);
  copy_rows(values, host);
  CHECK(cuStreamWriteValue64(nullptr, values + 8000, 0x0102030405060708, 0));
  launch(add, values, total);
  CHECK(cuCtxSynchronize());
  for (int round = 0; round < 3; ++round) offload(add, values, total, pinned, stream);
  CHECK(cuStreamSynchronize(stream));

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuMemcpyHtoDAsync(values, pinned, kBytes, stream));
  offload(add, values, total, pinned, stream);
  CHECK(cuMemcpyHtoDAsync(values, pinned, kBytes, stream));
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  for (unsigned round = 0; round < 2; ++round) {
    std::fill_n(pinned, kCount, round + 5);
    CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuStreamSynchronize(stream));
  }
  print_digest(total);
}
