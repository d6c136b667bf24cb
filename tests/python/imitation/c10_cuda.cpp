// As much of PyTorch's caching allocator as reprise follows, under the same symbols.

#include <cuda.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace c10::cuda::CUDACachingAllocator {

struct TraceEntry {
  enum Action { allocated, free_requested, free_completed, segment_allocated };
  Action action;
  CUdeviceptr address;
  std::shared_ptr<void> context;
  void* stream;
  std::size_t size;
};

namespace Native {

class NativeCachingAllocator {
 public:
  [[gnu::used, gnu::retain]] void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> tracker) {
    const std::lock_guard lock{mutex_};
    trackers_.push_back(std::move(tracker));
  }

  CUdeviceptr allocate(std::size_t size) {
    const std::lock_guard lock{mutex_};
    const std::size_t rounded = (size + kAlignment - 1) / kAlignment * kAlignment;
    CUdeviceptr address = first_fit(rounded);
    if (address == 0) {
      cuMemAlloc(&address, std::max(rounded, kSegment));
      trace(TraceEntry::segment_allocated, address, segments_[address] = std::max(rounded, kSegment));
    }
    blocks_[address] = rounded;
    trace(TraceEntry::allocated, address, size);
    return address;
  }

  void free(CUdeviceptr address) {
    const std::lock_guard lock{mutex_};
    for (const auto action : {TraceEntry::free_requested, TraceEntry::free_completed}) trace(action, address, 0);
    blocks_.erase(address);
  }

  void empty_cache() {
    const std::lock_guard lock{mutex_};
    std::erase_if(segments_, [&](const auto& segment) {
      return blocks_.lower_bound(segment.first) == blocks_.lower_bound(segment.first + segment.second) &&
             cuMemFree(segment.first) == CUDA_SUCCESS;
    });
  }

 private:
  static constexpr std::size_t kAlignment = 512;
  static constexpr std::size_t kSegment = 2 << 20;

  void trace(TraceEntry::Action action, CUdeviceptr address, std::size_t size) const {
    for (const auto& tracker : trackers_) tracker({action, address, nullptr, nullptr, size});
  }

  CUdeviceptr first_fit(std::size_t size) const {
    for (const auto& [start, length] : segments_) {
      CUdeviceptr at = start;
      for (auto next = blocks_.lower_bound(start); next != blocks_.end() && next->first < at + size; ++next)
        at = next->first + next->second;
      if (at + size <= start + length) return at;
    }
    return 0;
  }

  std::recursive_mutex mutex_;
  std::vector<std::function<void(const TraceEntry&)>> trackers_;
  std::map<CUdeviceptr, std::size_t> segments_;
  std::map<CUdeviceptr, std::size_t> blocks_;
};

NativeCachingAllocator allocator;

}  // namespace Native
}  // namespace c10::cuda::CUDACachingAllocator

using c10::cuda::CUDACachingAllocator::Native::allocator;

#pragma GCC visibility push(default)
extern "C" CUdeviceptr allocate_block(std::size_t size) { return allocator.allocate(size); }
extern "C" void free_block(CUdeviceptr address) { allocator.free(address); }
extern "C" void empty_cache() { allocator.empty_cache(); }
#pragma GCC visibility pop
