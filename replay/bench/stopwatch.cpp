#include "replay/bench/stopwatch.hpp"

#include "base/quantity.hpp"
#include "replay/worker/small_kernels.hpp"

namespace reprise::replay {

Stash::Stash(const ReplayContext& context, const std::set<ChunkKey>& chunks) : gpu_{context.gpu} {
  std::uint64_t size = 0;
  for (auto key = chunks.begin(); key != chunks.end(); ++key) {
    const capture::Allocation& allocation = *context.cursor.memory().find(key->allocation);
    const std::uint64_t start = allocation.address + capture::chunk_offset(key->chunk);
    if (key == chunks.begin() || *std::prev(key) != ChunkKey{key->allocation, key->chunk - 1})
      runs_.push_back({start, start});
    runs_.back().end += capture::chunk_size(allocation, key->chunk);
    size += kChunkSize;
  }
  if (size == 0) return;
  gpu_.check(gpu_.device.cuMemAlloc_v2(&room_, size), fmt::format("keep {} of its inputs", format_size(size)));
  copy(false);
}

Stash::~Stash() {
  if (room_ != 0) gpu_.device.cuMemFree_v2(room_);
}

void Stash::copy(bool is_back) const {
  CUdeviceptr place = room_;
  for (const auto& [start, end] : runs_) {
    gpu_.check(
        gpu_.device.cuMemcpyDtoDAsync_v2(is_back ? start : place, is_back ? place : start, end - start, gpu_.stream),
        "restore its inputs");
    place += round_up(end - start, kChunkSize);
  }
}

Stopwatch::Stopwatch(ReplayContext& context, bool evicts_cache)
    : context_{context}, gpu_{context.gpu}, gate_{gpu_.device, kChunkSize} {
  for (CUevent* event : {&start_, &end_})
    gpu_.check(gpu_.device.cuEventCreate(event, CU_EVENT_DEFAULT), "create an event");
  if (!evicts_cache) return;
  // The cache does not always give up its oldest line.
  constexpr std::uint64_t kTimesTheCache = 4;
  const std::uint64_t size =
      kTimesTheCache * gpu_attribute(gpu_.device, gpu_.ordinal, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  evict_ = load_small_kernel(gpu_, "reprise_evict");
  zeros_ = gpu_.allocate(size);
  zero_words_ = static_cast<unsigned>(size / sizeof(std::uint64_t));
  gpu_.check(gpu_.device.cuMemsetD8Async(zeros_, 0, size, gpu_.stream), "clear GPU memory");
}

PreparedLaunch Stopwatch::enter(const Setup& setup, const Stash& inputs) {
  context_.launcher.configure(setup.launch, setup.function.handle, setup.is_as_recorded);
  inputs.restore();
  context_.textures.enter();
  context_.launcher.enter(setup.function);
  if (evict_ != nullptr) {
    constexpr unsigned kThreads = 256;
    constexpr unsigned kBlocksEach = 8;
    void* arguments[] = {&zeros_, &zero_words_};
    gpu_.check(gpu_.device.cuLaunchKernel(evict_, kBlocksEach * gpu_.properties.multiprocessors, 1, 1, kThreads, 1, 1,
                                          0, gpu_.stream, arguments, nullptr),
               "empty the L2 cache");
    gpu_.synchronize("empty the L2 cache");
  }
  return {gpu_, context_.cursor.kernel(), setup.launch, setup.function};
}

void Stopwatch::leave(const Setup& setup) const {
  context_.launcher.leave(setup.function);
  context_.textures.leave();
}

double Stopwatch::gpu_time(const Setup& setup, const Stash& inputs) {
  PreparedLaunch launch = enter(setup, inputs);
  {
    // The stream waits until all is queued. Otherwise the time between the events would include the host's.
    const auto open = [this](std::byte* word) { std::atomic_ref{*reinterpret_cast<std::uint32_t*>(word)} = turn_; };
    const std::unique_ptr<std::byte, decltype(open)> opener{gate_.host(), open};
    gpu_.check(gpu_.device.cuStreamWaitValue32_v2(gpu_.stream, gate_.on_device(gate_.host()), ++turn_,
                                                  CU_STREAM_WAIT_VALUE_GEQ),
               "hold the stream");
    gpu_.check(gpu_.device.cuEventRecord(start_, gpu_.stream), "record an event");
    launch.check(launch.queue());
    gpu_.check(gpu_.device.cuEventRecord(end_, gpu_.stream), "record an event");
  }
  gpu_.synchronize("run the kernel");
  float milliseconds = 0;
  gpu_.check(gpu_.device.cuEventElapsedTime(&milliseconds, start_, end_), "read the events");
  leave(setup);
  constexpr double kLeast = 0.001;  // ratios divide by it
  return std::max(1e3 * milliseconds, kLeast);
}

double Stopwatch::host_time(const Setup& setup, const Stash& inputs) {
  PreparedLaunch launch = enter(setup, inputs);
  const auto start = std::chrono::steady_clock::now();
  launch.check(launch.queue());
  gpu_.synchronize("run the kernel");
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  leave(setup);
  return taken.count();
}

}  // namespace reprise::replay
