// Copies and memsets between launches. The mode is "shapes" for those with rows, parts or a value, "never_launched" for
// a graph that is only captured, and "launched" for one that runs.

#include "program.hpp"

namespace {

void use_every_shape(CUdeviceptr values, CUdeviceptr other, CUstream stream) {
  CHECK(cuMemsetD16Async(values + 2, 0xabcd, 3, stream));
  CHECK(cuMemsetD2D32Async(values, 512, 7, 4, 3, stream));

  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  rows.srcDevice = other;
  rows.srcPitch = 256;
  rows.srcY = 1;
  rows.dstDevice = values;
  rows.dstPitch = rows.WidthInBytes = 32;
  rows.Height = 2;
  CHECK(cuMemcpy2DAsync(&rows, stream));

  CUdeviceptr to[] = {values + 1024, values + 2048};
  CUdeviceptr from[] = {other, other + 8};
  std::size_t sizes[] = {8, 24};
  CUmemcpyAttributes attributes{};
  attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  std::size_t first = 0;
  CHECK(cuMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, stream));
  CHECK(cuStreamWriteValue32(stream, values + 4096, 9, 0));
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  const CUdeviceptr other = allocate();
  const Shape shape{.stream = new_stream()};
  launch(shape, kernel(module, "fill"), values, 1U);
  if (mode(argc, argv) == "shapes") {
    use_every_shape(values, other, shape.stream);
  } else {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CHECK(cuStreamBeginCapture(shape.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuMemsetD8Async(values + 16, 5, 100, shape.stream));
    launch(shape, kernel(module, "add"), values, other);
    CHECK(cuMemcpyDtoDAsync(values + 512, other, 64, shape.stream));
    CHECK(cuStreamEndCapture(shape.stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    if (mode(argc, argv) == "launched") CHECK(cuGraphLaunch(executable, shape.stream));
  }
  launch(shape, kernel(module, "add"), values, other);
  CHECK(cuStreamSynchronize(shape.stream));
  print_digest(other);
}
