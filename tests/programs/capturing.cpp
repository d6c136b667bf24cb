// A stream is captured in each mode, while this thread and another go on launching. The second thread's launch is the
// first use of its kernel, so reprise has its most to do.

#include <thread>

#include "program.hpp"

int main() {
  CUmodule module = start();
  CUcontext context = current_context();
  const CUdeviceptr values = allocate();
  const CUdeviceptr unrelated = allocate();
  CUstream captured = new_stream();
  CUstream beside = new_stream();
  for (const auto& [capture_mode, name] : {std::pair{CU_STREAM_CAPTURE_MODE_GLOBAL, "no_arguments"},
                                           {CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "use_variables"},
                                           {CU_STREAM_CAPTURE_MODE_RELAXED, "stamp_build"}}) {
    CUfunction fresh = kernel(module, name);
    CHECK(cuMemsetD32Async(values, 7, kCount, captured));  // a later snapshot has to wait for it
    CHECK(cuStreamBeginCapture(captured, capture_mode));
    launch({.stream = captured}, kernel(module, kScale), values, 3U);
    launch({.stream = beside}, kernel(module, "fill"), unrelated, 1U);
    std::thread{[&] {
      CHECK(cuCtxSetCurrent(context));
      launch({1, kBlock, beside}, fresh, unrelated);
    }}.join();
    launch({.stream = captured}, kernel(module, "stamp_build"), values);

    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    std::size_t nodes = 0;
    CHECK(cuStreamEndCapture(captured, &graph));
    CHECK(cuGraphGetNodes(graph, nullptr, &nodes));
    std::printf("%zu nodes\n", nodes);
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, captured));
    CHECK(cuCtxSynchronize());
    print_digest(values);
  }
}
