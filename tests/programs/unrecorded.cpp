// What reprise forwards and does not record: a "graph", or "managed" memory.

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  launch({.stream = stream}, kernel(module, "fill"), values, 1U);

  if (mode(argc, argv) == "graph") {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    std::size_t nodes = 0;
    CHECK(cuMemsetD32Async(values, 3, 10, stream));
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch({.stream = stream}, kernel(module, kScale), values, 3U);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphGetNodes(graph, nullptr, &nodes));
    std::printf("%zu nodes\n", nodes);
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuGraphLaunch(executable, stream));
  } else {
    CUdeviceptr managed = 0;
    CHECK(cuMemAllocManaged(&managed, kBytes, CU_MEM_ATTACH_GLOBAL));
    launch(kernel(module, "fill"), managed, 2U);
    const CUdeviceptr table = allocate(16);
    const CUdeviceptr entries[] = {managed, values};
    CHECK(cuMemcpyHtoD(table, entries, sizeof entries));
    launch(kernel(module, "through_table"), table);
  }
  launch(kernel(module, kScale), values, 5U);
  print_digest(values);
}
