#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "device/trackers/context_tracker.hpp"

namespace reprise::interpose {

inline CUstream explicit_handle(DefaultStream mode, CUstream handle) {
  if (handle != nullptr) return handle;
  return mode == DefaultStream::legacy ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD;
}

// Numbers handles in the order of their first use, so that two runs agree.
class HandleNumbers {
 public:
  std::uint32_t number(const void* handle);
  void forget(const void* handle);

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, std::uint32_t> numbers_;
  std::uint32_t next_ = 1;
};

class StreamTracker {
 public:
  StreamTracker(Device& device, ContextTracker& contexts) : device_{device}, contexts_{contexts} {}

  // The legacy default stream is 0.
  std::uint32_t number(DefaultStream mode, CUstream handle);
  void forget(CUstream handle) { numbers_.forget(handle); }

  // Nothing when work queued there would not run now: the handle is bad, or the stream is being captured.
  std::optional<Stream> resolve(DefaultStream mode, CUstream handle);

  void capture_beginning() { ++captures_; }
  void capture_over() { --captures_; }
  bool any_capture() const { return captures_ > 0; }
  bool is_capturing(DefaultStream mode, CUstream handle) const;

 private:
  Device& device_;
  ContextTracker& contexts_;
  HandleNumbers numbers_;
  std::atomic<int> captures_ = 0;
};

}  // namespace reprise::interpose
