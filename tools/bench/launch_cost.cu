// launch_cost LIVE_MIB CHANGED_KIB LAUNCHES [read|fullcopy|checkpoint|pinned|many|sparse]
//
// Prints the microseconds that a launch takes while LIVE_MIB of noise is allocated, 64 MiB at a time, and each launch
// rewrites CHANGED_KIB of the first allocation. The timed launches are a profiler range. The last argument adds a way
// of looking at memory to each launch, or changes the memory:
//
//   read        a kernel reads it all once: the floor for any tool that looks at everything
//   fullcopy    it is all copied to the host, before and after
//   checkpoint  CUPTI saves it on the GPU
//   pinned      4 GiB of pinned memory that no launch uses
//   many        100,000 small allocations that no launch uses
//   sparse      each 64 KiB is a number of its own and then zeros, so that a capture of it all fits on a disk

#include <cuda.h>
#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#if __has_include(<cupti_checkpoint.h>)
#include <cupti_checkpoint.h>
#endif

constexpr size_t kAllocation = 64 << 20;
constexpr size_t kSparseStep = 64 << 10;
constexpr int kManyAllocations = 100'000;
constexpr unsigned kThreads = 256;
constexpr unsigned kWordsPerThread = 16;

__global__ void write_noise(unsigned long long* words, size_t count, unsigned long long round) {
  for (size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x; i < count; i += size_t{gridDim.x} * blockDim.x) {
    unsigned long long bits = (i + (round << 40) + 1) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 29) * 0x94d049bb133111eb;
    words[i] = bits ^ bits >> 32;
  }
}

__global__ void write_sparse(unsigned long long* words, unsigned long long round) {
  words[size_t{blockIdx.x} * (kSparseStep / 8)] = round * gridDim.x + blockIdx.x + 1;
}

__global__ void read_once(uint4* const* allocations) {
  uint4* own = allocations[blockIdx.y] + size_t{blockIdx.x} * kThreads * kWordsPerThread + threadIdx.x;
  unsigned sum = 0;
  for (unsigned i = 0; i < kWordsPerThread; ++i) {
    const uint4 word = own[i * kThreads];
    sum |= word.x | word.y | word.z | word.w;
  }
  if (sum == 0) own->x = 1;  // never, but the compiler cannot know
}

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "launch_cost: error %d\n", status);
  std::exit(1);
}

double microseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
}

template <class Function>
Function* find(const char* library, const char* name) {
  void* loaded = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  if (loaded == nullptr) std::fprintf(stderr, "launch_cost: %s\n", dlerror());
  check(loaded == nullptr);
  return reinterpret_cast<Function*>(dlsym(loaded, name));
}

void checkpoint() {
#if __has_include(<cupti_checkpoint.h>)
  using namespace NV::Cupti::Checkpoint;
  static auto* const current = find<decltype(cuCtxGetCurrent)>("libcuda.so.1", "cuCtxGetCurrent");
  static auto* const save = find<decltype(cuptiCheckpointSave)>("libcheckpoint.so", "cuptiCheckpointSave");
  static auto* const release = find<decltype(cuptiCheckpointFree)>("libcheckpoint.so", "cuptiCheckpointFree");
  CUpti_Checkpoint saved{CUpti_Checkpoint_STRUCT_SIZE};
  check(current(&saved.ctx));
  check(save(&saved));
  check(release(&saved));
#else
  std::fputs("launch_cost: it was built without CUPTI\n", stderr);
  std::exit(1);
#endif
}

int main(int argc, char** argv) {
  const size_t live = argc > 3 ? std::strtoull(argv[1], nullptr, 10) << 20 : 0;
  const size_t changed = argc > 3 ? std::strtoull(argv[2], nullptr, 10) << 10 : 0;
  const int launches = argc > 3 ? std::atoi(argv[3]) : 0;
  const std::string way = argc > 4 ? argv[4] : "";
  if (live < kAllocation || changed > kAllocation || launches < 1) {
    std::fputs("usage: launch_cost LIVE_MIB CHANGED_KIB LAUNCHES [read|fullcopy|checkpoint|pinned|many|sparse]\n",
               stderr);
    return 2;
  }

  unsigned long long round = 0;
  std::vector<unsigned long long*> allocations(live / kAllocation);
  for (auto*& allocation : allocations) {
    check(cudaMalloc(&allocation, kAllocation));
    if (way == "sparse") {
      check(cudaMemset(allocation, 0, kAllocation));
      write_sparse<<<kAllocation / kSparseStep, 1>>>(allocation, round++);
    } else {
      write_noise<<<1024, kThreads>>>(allocation, kAllocation / 8, round++);
    }
  }
  if (way == "many") {
    const auto start = std::chrono::steady_clock::now();
    void* unused = nullptr;
    for (int i = 0; i < kManyAllocations; ++i) check(cudaMalloc(&unused, 512));
    std::fprintf(stderr, "allocate_us %.3f\n", microseconds_since(start) / kManyAllocations);
  }
  uint4** table = nullptr;
  void* host = nullptr;
  if (way == "read") {
    check(cudaMalloc(&table, allocations.size() * sizeof *table));
    check(cudaMemcpy(table, allocations.data(), allocations.size() * sizeof *table, cudaMemcpyHostToDevice));
  }
  if (way == "pinned") check(cudaMallocHost(&host, size_t{4} << 30));
  if (way == "fullcopy") host = std::malloc(kAllocation);
  const auto copy_all = [&] {
    for (const auto* allocation : allocations) check(cudaMemcpy(host, allocation, kAllocation, cudaMemcpyDeviceToHost));
  };

  const dim3 reading(kAllocation / (sizeof(uint4) * kThreads * kWordsPerThread), allocations.size());
  const unsigned writing = std::clamp<size_t>(changed / 8 / kThreads, 1, 1024);
  const auto microseconds_for = [&](int count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) {
      if (way == "fullcopy") copy_all();
      if (way == "checkpoint") checkpoint();
      write_noise<<<writing, kThreads>>>(allocations[0], changed / 8, round++);
      if (way == "fullcopy") copy_all();
      if (way == "read") read_once<<<reading, kThreads>>>(table);
    }
    check(cudaDeviceSynchronize());
    return microseconds_since(start);
  };
  check(cudaDeviceSynchronize());
  check(cudaProfilerStart());
  const double first = microseconds_for(1);
  const double rest = microseconds_for(launches) / launches;
  check(cudaProfilerStop());

  size_t free = 0, total = 0;
  rusage usage{};
  check(cudaMemGetInfo(&free, &total));
  getrusage(RUSAGE_SELF, &usage);
  std::fprintf(stderr, "gpu_mib %zu\nhost_mib %ld\nfirst_ms %.3f\nlaunch_us %.3f\n", (total - free) >> 20,
               usage.ru_maxrss >> 10, first / 1000, rest);
}
