#pragma once

#include "device/observer.hpp"
#include "record/gate.hpp"
#include "record/journal.hpp"
#include "record/stream_order.hpp"

namespace reprise::interpose {

// Takes the snapshots of one context. Thread-safe.
class ContextRecorder {
 public:
  ContextRecorder(Device& device, const Context& context, Journal& journal, const capture::RecordOptions& options);
  ContextRecorder(const ContextRecorder&) = delete;
  ContextRecorder& operator=(const ContextRecorder&) = delete;
  ~ContextRecorder() { collector_->stop(); }

  // These add the record to the journal themselves, to keep it in the same order as the snapshots.
  void add(const capture::Allocation& allocation);
  // Returns once no scan can read the memory any more, or with `in_stream`, once that stream waits for the last that
  // can.
  void remove(const capture::Allocation& allocation, const Stream* in_stream);
  void record_launch(const Stream& stream, LaunchDetails details, DriverCall& call);

  // Runs work that gets no snapshots. Without `written`, it may write anywhere.
  void run_unrecorded(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call);
  // The same, for what another context's stream writes here.
  void mark_written(std::optional<AddressSpan> written);
  void settle(const std::optional<Stream>& stream);

  // Whether the context has had a fault. If so, the snapshots that remain are given up.
  bool check_failed();
  // Waits for the snapshots that are queued, and gives them up if the GPU shows no progress for the timeout.
  void drain();
  void close() { collector_->close(); }

 private:
  bool active() const { return !failed_ && !journal_.snapshots_stopped(); }
  // Runs our own driver calls. An error in them ends the snapshots, and never reaches the program.
  bool attempt(const std::function<void()>& calls);
  void follow_snapshots(const Stream& stream);
  void note_written(std::optional<AddressSpan> written);
  bool await_snapshot(std::uint32_t snapshot, std::optional<std::chrono::milliseconds> patience);
  void watch(std::chrono::milliseconds stalled);
  void give_up_ordering();
  void abandon();

  Device& device_;
  const Context& context_;
  Journal& journal_;
  std::chrono::milliseconds patience_;
  CUstream idle_stream_;  // never has work, so a query of it gives only the context's fault
  std::shared_ptr<snapshot::Scanner> scanner_;
  Gate gate_;
  std::mutex mutex_;  // of the scanner and the order, among those who share the gate
  StreamOrder order_;
  bool unrecorded_work_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<std::chrono::milliseconds> stalled_{};
  std::shared_ptr<Collector> collector_;
};

}  // namespace reprise::interpose
