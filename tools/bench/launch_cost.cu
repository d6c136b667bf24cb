// launch_cost LIVE_MIB CHANGED_KIB LAUNCHES [read]
//
// Prints the microseconds that a launch takes while LIVE_MIB of noise is allocated and each launch rewrites
// CHANGED_KIB of it. With "read", a kernel that reads all the memory once follows each launch: the floor for any tool
// that looks at everything. The timed launches are a profiler range.

#include <cuda_profiler_api.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void write_noise(unsigned long long* words, size_t count, unsigned long long round) {
  for (size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x; i < count; i += size_t{gridDim.x} * blockDim.x) {
    unsigned long long bits = (i + (round << 40) + 1) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 29) * 0x94d049bb133111eb;
    words[i] = bits ^ bits >> 32;
  }
}

constexpr unsigned kThreads = 256;
constexpr unsigned kWordsPerThread = 16;

__global__ void read_once(const uint4* words, unsigned* never_written) {
  const uint4* own = words + size_t{blockIdx.x} * kThreads * kWordsPerThread + threadIdx.x;
  unsigned sum = 0;
  for (unsigned i = 0; i < kWordsPerThread; ++i) {
    const uint4 word = own[i * kThreads];
    sum |= word.x | word.y | word.z | word.w;
  }
  if (sum == 0) *never_written = 1;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "launch_cost: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

int main(int argc, char** argv) {
  const size_t live = argc > 3 ? std::strtoull(argv[1], nullptr, 10) << 20 : 0;
  const size_t changed = argc > 3 ? std::strtoull(argv[2], nullptr, 10) << 10 : 0;
  const int launches = argc > 3 ? std::atoi(argv[3]) : 0;
  const bool reads = argc > 4 && std::strcmp(argv[4], "read") == 0;
  if (live == 0 || changed > live || launches < 1) {
    std::fputs("usage: launch_cost LIVE_MIB CHANGED_KIB LAUNCHES [read]\n", stderr);
    return 2;
  }

  unsigned long long* memory = nullptr;
  check(cudaMalloc(&memory, live));
  unsigned long long round = 0;
  write_noise<<<4096, kThreads>>>(memory, live / 8, round++);
  const auto microseconds_for = [&](int count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) {
      write_noise<<<512, kThreads>>>(memory, changed / 8, round++);
      if (reads)
        read_once<<<live / (sizeof(uint4) * kThreads * kWordsPerThread), kThreads>>>(
            reinterpret_cast<uint4*>(memory), reinterpret_cast<unsigned*>(memory));
    }
    check(cudaDeviceSynchronize());
    return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
  };
  check(cudaDeviceSynchronize());
  check(cudaProfilerStart());
  const double first = microseconds_for(1);
  const double rest = microseconds_for(launches) / launches;
  check(cudaProfilerStop());
  std::printf("first_us %.1f\nlaunch_us %.1f\n", first, rest);
}
