// Things that end while a kernel still runs, and order that is kept for a whole context.

#include <atomic>
#include <chrono>
#include <thread>

#include "program.hpp"

namespace {

// The kernel waits for the host, which answers only once it has destroyed the graph.
void destroy_running_graph(CUmodule module) {
  static std::atomic<bool> is_destroyed = false;
  volatile unsigned* flags = new_flags();
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUuserObject object = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch({1, 1, stream}, kernel(module, "wait_for"), flags, flags + 1, flags + 2, 4000U);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuUserObjectCreate(
      &object, &is_destroyed, [](void*) { is_destroyed = true; }, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  CHECK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  CHECK(cuGraphLaunch(executable, stream));
  CHECK(cuGraphExecDestroy(executable));
  std::this_thread::sleep_for(std::chrono::milliseconds{50});
  std::printf("destroyed early: %d\n", is_destroyed.load());
  flags[1] = 1;
  CHECK(cuCtxSynchronize());
  for (int turn = 0; turn < 400 && !is_destroyed; ++turn) std::this_thread::sleep_for(std::chrono::milliseconds{10});
  std::printf("answered: %u, destroyed: %d\n", flags[2], is_destroyed.load());
}

// The second GPU's kernel writes to the first one's memory as it starts, and outlasts the first one's context.
void end_context_beside_peer() {
  CUcontext first = current_context();
  const CUdeviceptr started = allocate(4);
  CUcontext second = nullptr;
  CUmodule module = nullptr;
  CHECK(cuDevicePrimaryCtxRetain(&second, 1));
  CHECK(cuCtxSetCurrent(second));
  CHECK(cuCtxEnablePeerAccess(first, 0));
  CHECK(cuModuleLoad(&module, image_path("first.fatbin").c_str()));
  const CUdeviceptr own = allocate(8);
  launch({1, 1, new_stream()}, kernel(module, "wait_for"), started, own, own + 4, 800U);
  CHECK(cuCtxSetCurrent(first));
  for (unsigned seen = 0; seen == 0;) CHECK(cuMemcpyDtoH(&seen, started, sizeof seen));
  CHECK(cuDevicePrimaryCtxRelease(0));
  CHECK(cuCtxSetCurrent(second));
  std::printf("%d\n", cuCtxSynchronize());
}

void order_by_context(CUmodule module, bool is_ordered) {
  const CUdeviceptr values = allocate();
  const CUdeviceptr sums = allocate();
  CUstream producer = new_stream();
  CUstream consumer = new_stream();
  CUfunction add = kernel(module, "add");
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  launch({1, 1, producer}, kernel(module, "spin"), 100U);
  launch({.stream = producer}, kernel(module, "fill"), values, 1U);
  CHECK(cuCtxRecordEvent(current_context(), event));
  if (is_ordered) CHECK(cuCtxWaitEvent(current_context(), event));
  launch({.stream = consumer}, add, values, sums);
  CHECK(cuCtxSynchronize());
  print_digest(sums);
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  const std::string what = mode(argc, argv);
  if (what == "user_object") destroy_running_graph(module);
  if (what == "peer") end_context_beside_peer();
  if (what == "context_event" || what == "no_context_wait") order_by_context(module, what == "context_event");
}
