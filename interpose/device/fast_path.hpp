#pragma once

#include <array>

#include "device/trackers/stream_tracker.hpp"

namespace reprise::interpose {

// While launches are not selected, most calls only add work to the stream that got the last, and tell the observer
// nothing new. Such a call goes straight to the driver. Between two launches a framework runs so much other code that
// ours has left the caches, so what counts here is the number of lines and pages touched.
//
// A thread needs a token, which it gets after a launch that took the slow path. Thread-safe.
class FastPath {
 public:
  // Whatever may change what the observer asks of further work is done under one of these. It revokes every thread's
  // token, and no other thread gets a new one while it lasts.
  struct Suspension {
    Suspension() {
      ++suspensions;
      ++current_epoch;
    }
    Suspension(Suspension&&) = delete;
    ~Suspension() { --suspensions; }
  };

  FastPath(Device& device, Observer& observer) : device_{device}, observer_{observer} {}

  // A forked child has none of its parent's other threads, and must not use its token.
  static void reset_after_fork() {
    suspensions = 0;
    token = {};
  }

  // After a launch on the slow path, under its suspension.
  void learn(const Stream& stream, CUfunction handle, const Kernel& kernel, const StreamTracker& streams);
  // Before the driver can give their handles out again.
  void forget_kernels();

  // These two may or may not make the call. They are true if they did, and the observer needs to hear no more of it.
  bool launch(DefaultStream mode, CUstream stream, CUfunction handle, DriverCall& call) {
    if (!has_token() || !is_known(handle, token.terms.covers_wanted) || !work(mode, stream, call)) return false;
    if (call.run() == CUDA_SUCCESS) ++*token.terms.launches;
    return true;
  }

  bool work(DefaultStream mode, CUstream stream, DriverCall& call) {
    if (!has_token() || explicit_handle(mode, stream) != token.stream.handle || !is_in_context()) return false;
    const SubmissionLock::QuickGuard pass = token.terms.gate->try_to_share();
    if (!pass || !has_token()) return false;
    if (call.run() == CUDA_SUCCESS && !has_token()) {
      const Suspension suspension;
      observer_.overtook(token.stream);
    }
    return true;
  }

 private:
  struct Token {
    std::uint64_t epoch = 0;
    Stream stream;
    FastPathTerms terms;
  };

  // One cache line of handles, each with its kernel's `is_wanted` as the lowest bit.
  struct alignas(64) Bucket : std::array<std::atomic<std::uint64_t>, 8> {};
  static constexpr int kBucketBits = 7;

  static std::uint64_t entry_of(CUfunction handle, bool is_wanted) { return address_of(handle) << 1 | is_wanted; }
  Bucket& bucket_of(CUfunction handle) {
    return kernels_[address_of(handle) * 0x9e3779b97f4a7c15 >> (64 - kBucketBits)];
  }

  bool is_known(CUfunction handle, bool may_be_wanted) {
    const auto is_it = [&](const std::atomic<std::uint64_t>& entry) {
      return (entry.load(std::memory_order_relaxed) | may_be_wanted) == entry_of(handle, may_be_wanted);
    };
    return handle != nullptr && std::ranges::any_of(bucket_of(handle), is_it);
  }

  static bool has_token() { return token.epoch == current_epoch; }

  // The legacy stream is that of the current context.
  bool is_in_context() const {
    CUcontext current = nullptr;
    return token.stream.handle != CU_STREAM_LEGACY ||
           (device_.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == token.stream.scope);
  }

  static inline constinit std::atomic<std::uint64_t> current_epoch = 1;
  static inline constinit std::atomic<int> suspensions = 0;
  static constinit thread_local Token token;

  Device& device_;
  Observer& observer_;
  std::array<Bucket, 1 << kBucketBits> kernels_{};
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local FastPath::Token FastPath::token;

}  // namespace reprise::interpose
