#include "device/trackers/stream_tracker.hpp"

namespace reprise::interpose {

std::uint32_t HandleNumbers::number(const void* handle) {
  const std::lock_guard lock{mutex_};
  const auto [entry, is_new] = numbers_.try_emplace(handle, next_);
  next_ += is_new;
  return entry->second;
}

void HandleNumbers::forget(const void* handle) {
  const std::lock_guard lock{mutex_};
  numbers_.erase(handle);
}

std::uint32_t StreamTracker::number(DefaultStream mode, CUstream handle) {
  handle = explicit_handle(mode, handle);
  if (handle == CU_STREAM_LEGACY) return 0;
  if (handle != CU_STREAM_PER_THREAD) return numbers_.number(handle);
  // A new thread may get an ended thread's storage, but not its stream.
  thread_local std::uint32_t own = 0;
  if (own == 0) {
    own = numbers_.number(&own);
    numbers_.forget(&own);
  }
  return own;
}

bool StreamTracker::is_capturing(DefaultStream mode, CUstream handle) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return any_capture() && (device_.cuStreamIsCapturing(explicit_handle(mode, handle), &status) != CUDA_SUCCESS ||
                           status != CU_STREAM_CAPTURE_STATUS_NONE);
}

std::optional<Stream> StreamTracker::resolve(DefaultStream mode, CUstream handle) {
  handle = explicit_handle(mode, handle);
  if (is_capturing(mode, handle)) return std::nullopt;
  CUcontext owner = nullptr;
  const bool is_default = handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  if ((is_default ? device_.cuCtxGetCurrent(&owner) : device_.cuStreamGetCtx(handle, &owner)) != CUDA_SUCCESS)
    return std::nullopt;
  const Context* context = contexts_.use(owner);
  if (context == nullptr) return std::nullopt;
  return Stream{context, owner, handle, number(mode, handle)};
}

}  // namespace reprise::interpose
