// long_run ENDING: 100 launches that allocate and free as they go, and then one goes wrong, with more queued behind it:
// a "fault", one in a "graph", one "beside" a long kernel, a "hang", or one while the host is "busy". With "quiet", it
// prints the room that reprise's nameless files take after 100 launches and after 400. It can also just "vanish".

#include <chrono>
#include <filesystem>
#include <thread>

#include "program.hpp"

namespace {

namespace fs = std::filesystem;

struct Run {
  CUmodule module = start();
  CUfunction fill = kernel(module, "fill");
  CUfunction add = kernel(module, "add");
  CUfunction spin = kernel(module, "spin");
  CUfunction wild = kernel(module, "write_at_offset");
  CUdeviceptr total = allocate();
  CUstream stream = new_stream();
  unsigned seed = 0;

  void work() {
    for (int round = 0; round < 50; ++round) {
      const CUdeviceptr values = allocate(kBytes + seed % 7 * 4096);
      CHECK(cuCtxSynchronize());
      launch({.stream = stream}, fill, values, ++seed);
      launch({.stream = stream}, add, values, total);
      CHECK(cuStreamSynchronize(stream));
      CHECK(cuMemFree(values));
    }
  }

  // The driver may give the fault as the error of any of these.
  void queue(CUfunction culprit, std::vector<void*> arguments) {
    cuLaunchKernel(culprit, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
    void* later[] = {&total, &seed};
    for (int i = 0; i < 60; ++i) cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, later, nullptr);
  }

  void queue_fault() {
    long long far = -(1LL << 34);
    queue(wild, {&total, &far});
  }
};

void print_nameless_size() {
  std::uintmax_t size = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator{"/proc/self/fd"})
    if (std::error_code gone; fs::read_symlink(entry, gone).filename().string().starts_with("spool-"))
      size += fs::file_size(entry);
  std::printf("%ju\n", size);
}

void launch_as_graph(Run& run) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(run.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch({.stream = run.stream}, run.add, run.total, run.total);
  run.queue_fault();
  CHECK(cuStreamEndCapture(run.stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  cuGraphLaunch(executable, run.stream);
}

void hang(Run& run, bool is_busy) {
  unsigned milliseconds = 3000;
  std::thread watcher{[] {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{2900};
    const fs::path seal = "capture.reprise/process-0/seal.json";
    while (!fs::exists(seal) && std::chrono::steady_clock::now() < end)
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    std::puts(fs::exists(seal) ? "written while stuck" : "not written");
  }};
  run.queue(run.spin, {&milliseconds});
  // Other work must be let past it.
  launch({.stream = new_stream()}, run.fill, run.total, 0U);
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, 0));
  for (int i = 0; is_busy && i < 35'000; ++i) CHECK(cuEventQuery(event));
  CHECK(cuCtxSynchronize());
  watcher.join();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string ending = mode(argc, argv);
  Run run;
  run.work();
  if (ending == "quiet") {
    print_nameless_size();
    for (int i = 0; i < 3; ++i) run.work();
    return print_nameless_size(), 0;
  }
  if (ending == "hang" || ending == "busy") return hang(run, ending == "busy"), 0;
  if (ending == "vanish") std::_Exit(0);
  if (ending == "beside") {
    launch({1, 1, new_stream()}, run.spin, 2000U);
    std::this_thread::sleep_for(std::chrono::milliseconds{500});  // for it to start, even on a busy machine
  }
  ending == "graph" ? launch_as_graph(run) : run.queue_fault();
  cuStreamSynchronize(run.stream);
  std::abort();
}
