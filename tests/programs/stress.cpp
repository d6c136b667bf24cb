// 16 threads launch, allocate, free and fork for a number of seconds. Each checks its own results.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "program.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned kThreads = 16;
constexpr unsigned kWords = 2 * kBlock;
constexpr std::size_t kSize = kWords * sizeof(unsigned);

std::atomic<unsigned> launches = 0;

void fork_and_wait() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = 1;
  waitpid(child, &status, 0);
  if (status != 0) std::abort();
}

CUgraphExec capture_add(CUstream stream, CUfunction add, CUdeviceptr from, CUdeviceptr to) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  launch({kWords / kBlock, kBlock, stream}, add, from, to);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return executable;
}

// Adds a number to every word of `total`, through memory of a random kind.
unsigned add_once(std::minstd_rand& random, CUstream stream, CUfunction add, CUdeviceptr total) {
  const unsigned value = random() % 1000;
  const std::size_t size = kSize << random() % 8;
  const bool from_pool = random() % 2 == 0;
  CUdeviceptr scratch = 0;
  CHECK(from_pool ? cuMemAllocAsync(&scratch, size, stream) : cuMemAlloc(&scratch, size));
  CHECK(cuMemsetD32Async(scratch, value, kWords, stream));
  if (random() % 8 == 0) {
    CUgraphExec graph = capture_add(stream, add, scratch, total);
    CHECK(cuGraphLaunch(graph, stream));
    CHECK(cuGraphExecDestroy(graph));
  } else {
    launch({kWords / kBlock, kBlock, stream}, add, scratch, total);
  }
  ++launches;
  if (random() % 64 == 0) fork_and_wait();
  if (!from_pool) CHECK(cuStreamSynchronize(stream));
  CHECK(from_pool ? cuMemFreeAsync(scratch, stream) : cuMemFree(scratch));
  return value;
}

void work(CUcontext context, CUfunction add, CUdeviceptr total, unsigned seed, Clock::time_point end) {
  CHECK(cuCtxSetCurrent(context));
  std::minstd_rand random{seed + 1};
  unsigned expected = 0;
  do {
    const bool is_own = random() % 2 == 0;
    CUstream stream = is_own ? new_stream() : CU_STREAM_PER_THREAD;
    for (unsigned round = random() % 4; round < 4; ++round) expected += add_once(random, stream, add, total);
    unsigned found = 0;
    CHECK(cuMemcpyDtoHAsync(&found, total + kSize - sizeof found, sizeof found, stream));
    CHECK(cuStreamSynchronize(stream));
    if (found != expected) std::abort();
    if (is_own) CHECK(cuStreamDestroy(stream));
  } while (Clock::now() < end);
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  std::vector<CUdeviceptr> totals(kThreads);
  for (CUdeviceptr& total : totals) total = allocate(kSize);
  const auto end = Clock::now() + std::chrono::seconds{std::stoi(mode(argc, argv))};
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (unsigned i = 0; i < kThreads; ++i)
    threads.emplace_back(work, current_context(), kernel(module, "add"), totals[i], i, end);
  for (std::thread& thread : threads) thread.join();
  std::printf("%u\n", launches.load());
}
