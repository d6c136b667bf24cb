// serving STEPS ENDING: each step uploads a table, launches a graph of three kernels and a memset, and reads the
// result. Then the table holds a wild pointer, for a "fault", and so it does once the result has been "drifting". Or a
// fault needs a "race", or the program exits with an "error", is "killed" within as many microseconds as there are
// steps, "changes" a node, "waits" for a file named stop, or prints the "room" that reprise's files in memory took at
// half time and take now.

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "program.hpp"

namespace {

namespace fs = std::filesystem;

constexpr unsigned kUnusedBlocks = 8192;
constexpr CUdeviceptr kFar = CUdeviceptr{1} << 41;

struct Server {
  CUmodule module = start();
  CUfunction fill = kernel(module, "fill");
  CUfunction through_table = kernel(module, "through_table");
  CUdeviceptr weights = allocate();
  CUdeviceptr state = allocate();
  CUdeviceptr scratch = allocate();
  CUdeviceptr table = allocate(32);
  CUdeviceptr unused = allocate(std::size_t{kUnusedBlocks} * kBlock * sizeof(unsigned) * 2);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  unsigned steps = 0;

  explicit Server(bool drifts) {
    launch(fill, weights, 1U);
    launch({kUnusedBlocks}, fill, unused + std::size_t{kUnusedBlocks} * kBlock * 2, 2U);
    CHECK(cuCtxSynchronize());
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    drifts ? launch({1, 1, stream}, kernel(module, "write_clock"), state)
           : launch({.stream = stream}, kernel(module, "add"), state, scratch);
    CHECK(cuMemsetD32Async(scratch, 7, kBlock, stream));
    launch({.stream = stream}, through_table, table);
    launch({.stream = stream}, kernel(module, kScale), state, 3U);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
  }

  void step(CUdeviceptr offset = 0) {
    const CUdeviceptr pointers[] = {weights - offset, state, ++steps};
    CHECK(cuMemcpyHtoDAsync(table, pointers, sizeof pointers, stream));
    cuGraphLaunch(executable, stream);
    if (cuStreamSynchronize(stream) != CUDA_SUCCESS) std::abort();
    unsigned result = 0;
    CHECK(cuMemcpyDtoH(&result, state, sizeof result));
  }

  // The table is mended before the kernel reads it only if the launches run in the order that they were queued.
  void race() const {
    const CUdeviceptr pointers[] = {weights - kFar, state, weights};
    CHECK(cuMemcpyHtoD(table, pointers, sizeof pointers));
    CHECK(cuCtxSynchronize());
    CUstream slow = new_stream();
    launch({1, 1, slow}, kernel(module, "spin"), 300U);
    CHECK(cuMemcpyDtoDAsync(table, table + 16, sizeof(CUdeviceptr), slow));
    launch({.stream = stream}, through_table, table);
    if (cuCtxSynchronize() != CUDA_SUCCESS) std::abort();
  }

  void switch_off_memset() const {
    std::vector<CUgraphNode> nodes(4);
    std::size_t count = nodes.size();
    CHECK(cuGraphGetNodes(graph, nodes.data(), &count));
    CHECK(cuGraphNodeSetEnabled(executable, nodes.at(1), 0));
  }
};

void print_room() {
  std::uintmax_t size = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator{"/proc/" + std::to_string(getppid()) + "/fd"})
    if (std::error_code gone; fs::read_symlink(entry, gone).string().starts_with("/memfd:"))
      size += fs::file_size(entry);
  std::printf("%ju\n", size);
}

[[noreturn]] void serve_until_killed(Server& server, std::chrono::microseconds life) {
  server.step();
  std::thread{[life] { std::this_thread::sleep_for(life), std::raise(SIGKILL); }}.detach();
  for (;;) {
    std::printf("%u\n", server.steps);
    std::fflush(stdout);
    server.step();
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const int steps = std::stoi(argv[1]);
  const std::string ending = argv[2];
  Server server{ending == "drifting"};
  if (ending == "killed") serve_until_killed(server, std::chrono::microseconds{steps});
  for (int step = 0; step < steps; ++step) {
    if (step == steps / 2 && ending == "room") print_room();
    if (step == steps / 2 && ending == "changes") server.switch_off_memset();
    server.step();
  }
  if (ending == "room") print_room();
  if (ending == "fault" || ending == "drifting") server.step(kFar);
  if (ending == "race") server.race();
  if (ending == "waits") std::fclose(std::fopen("ready", "w"));
  for (int tries = 0; ending == "waits" && tries < 3000 && !fs::exists("stop"); ++tries)
    server.step(), std::this_thread::sleep_for(std::chrono::milliseconds{10});
  if (ending != "waits" && ending != "room") print_digest(server.scratch);
  return ending == "error" ? 5 : 0;
}
