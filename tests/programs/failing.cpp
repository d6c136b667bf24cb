// A good launch, then something goes wrong: a "fault"; a "hang" that the program does not wait for; a graph with a
// "stale" pointer; an "overrun" that does not fault; or the program is "killed" after so many microseconds.

#include <chrono>
#include <csignal>
#include <thread>

#include "program.hpp"

namespace {

void launch_graph_after_free(CUfunction fill, CUdeviceptr other) {
  const CUdeviceptr doomed = allocate(64 << 20);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch({.stream = stream}, fill, doomed + (32 << 20), 2U);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, stream));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemFree(doomed));
  for (const unsigned seed : {3, 4}) launch(fill, other, seed);
  CHECK(cuCtxSynchronize());
  CHECK(cuGraphLaunch(executable, stream));
}

// Prints a dot for each launch that it has waited for.
[[noreturn]] void work_until_killed(CUfunction fill, std::chrono::microseconds life) {
  CHECK(cuCtxSynchronize());
  std::thread{[life] { std::this_thread::sleep_for(life), std::raise(SIGKILL); }}.detach();
  for (unsigned seed = 2;; ++seed) {
    const CUdeviceptr values = allocate();
    launch(fill, values, seed);
    CHECK(cuCtxSynchronize());
    std::putchar('.');
    std::fflush(stdout);
    if (seed % 2 == 0) CHECK(cuMemFree(values));
  }
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  CUfunction fill = kernel(module, "fill");
  launch(fill, values, 1U);
  if (mode(argc, argv) == "hang") return launch({1, 1}, kernel(module, "spin"), 4000U), 0;
  if (mode(argc, argv) == "killed") work_until_killed(fill, std::chrono::microseconds{std::stoi(argv[2])});
  if (mode(argc, argv) == "overrun") {
    launch({1, 32}, fill, allocate(30 * sizeof(unsigned)), 2U);
    return launch(fill, values, 3U), print_digest(values), 0;
  }
  if (mode(argc, argv) == "stale") {
    launch_graph_after_free(fill, values);
  } else {
    launch(kernel(module, "add"), values, values - (CUdeviceptr{1} << 36));
  }
  std::printf("%d\n", cuCtxSynchronize());
  std::fflush(stdout);
  std::abort();
}
