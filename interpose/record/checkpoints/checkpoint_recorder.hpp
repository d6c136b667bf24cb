#pragma once

#include "device/submission_lock.hpp"
#include "record/checkpoints/busy_streams.hpp"
#include "record/checkpoints/input_log.hpp"

namespace reprise::interpose {

// Takes the checkpoints of one context. It looks at memory only when the program has waited and the GPU is idle, so no
// stream ever waits for another. Thread-safe.
class CheckpointRecorder {
 public:
  // Whoever changes memory or the streams, and tells of it here, shares `lock` meanwhile.
  CheckpointRecorder(Device& device, const Context& context, Journal& journal, SubmissionLock& lock,
                     const options::RecordOptions& options, NanWatch* nans);
  CheckpointRecorder(CheckpointRecorder&&) = delete;
  ~CheckpointRecorder() { drainer_->stop(); }

  bool is_of(const Context& context) const { return &context == own_stream_.context; }
  // Null once nothing more can be replayed.
  InputLog* inputs() { return is_active() ? &inputs_ : nullptr; }

  void add(const capture::Allocation& allocation);
  void remove(const capture::Allocation& allocation, Release release);
  // After the work and its readbacks have been queued.
  void note_work(const Stream& stream);
  void close(const std::optional<Stream>& stream);

  // Before any use of a context that follows another, whose log may have ended in a fault.
  void begin_interval();
  // These take the lock alone.
  void waited(CUresult result);
  // Where no work is expected to follow a checkpoint, its hashes are enough.
  enum class Contents { stored, unstored };
  // Waits for the program's work, for at most the timeout, and takes a checkpoint.
  void drain(Contents contents);
  // The same while the program goes on, and the log ends there.
  void end_at_next_wait();
  // The log ends with that event. It does not wait for the driver, unless that is a fault.
  void end_at(capture::Event event);

  bool has_fault() const { return fault() != CUDA_SUCCESS; }
  // The same, and the log then ends with it.
  bool check_failed();
  void close();

 private:
  using Clock = std::chrono::steady_clock;

  bool is_active();
  CUresult fault() const;
  // An error in our own calls ends the checkpoints, and never reaches the program.
  void run_guarded(const std::function<void()>& calls);
  // False if the program is still busy after that time, in which it can queue nothing.
  bool try_checkpoint(Contents contents, std::chrono::milliseconds patience = {});
  // Then the log since the earlier checkpoint is needed to trace a NaN.
  bool must_keep_log();
  void take_checkpoint(Contents contents);
  Clock::duration spacing(Clock::duration cost, std::uint64_t changed_bytes) const;
  void end_log(capture::Gap gap);

  Device& device_;
  Journal& journal_;
  SubmissionLock& lock_;
  const options::RecordOptions& options_;
  NanWatch* nans_;
  Stream own_stream_;
  std::shared_ptr<snapshot::Scanner> scanner_;
  InputLog inputs_;
  std::shared_ptr<RingDrainer> drainer_;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> is_ending_ = false;  // at the next checkpoint
  std::atomic<Clock::time_point> due_;
  std::atomic<Clock::time_point> next_wait_{};  // for the program's work

  std::mutex mutex_;  // of the scanner and the streams
  BusyStreams streams_{device_};
  std::uint64_t new_bytes_ = 0;  // allocated since the last checkpoint
};

}  // namespace reprise::interpose
