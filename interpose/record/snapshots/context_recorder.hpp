#pragma once

#include "device/observer.hpp"
#include "device/submission_lock.hpp"
#include "record/launch_entry.hpp"
#include "record/ordering/stream_order.hpp"
#include "record/ordering/watchdog.hpp"
#include "record/snapshots/context_state.hpp"
#include "record/tensors/subdivision.hpp"

namespace reprise::interpose {

// Takes the snapshots of one context. Thread-safe.
class ContextRecorder {
 public:
  ContextRecorder(Device& device, const Context& context, Journal& journal, ProgramOrder& program_order,
                  const options::RecordOptions& options);
  ContextRecorder(ContextRecorder&&) = delete;
  ~ContextRecorder() { drainer()->stop(); }

  // These add the record to the journal themselves, to keep it in the same order as the snapshots.
  void add(const capture::Allocation& allocation);
  // Returns once no scan can read the memory any more, or its stream waits for the last that can.
  void remove(const capture::Allocation& allocation, Release release, const capture::Free& free);
  // The memory stays.
  void replace(const Subdivision::Replacement& replacement);
  void record_launch(const Stream& stream, LaunchEntry& entry, DriverCall& call);

  // Runs work that gets no snapshots, on a stream of any context. Without `written`, it may write anywhere.
  void run_unrecorded(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call);
  // Work has been queued, by a thread that shares the submission lock.
  void note_work(const Stream& stream, std::optional<AddressSpan> written);
  // Null unless more unrecorded work in this stream has only to share the submission lock.
  SubmissionLock* lock_for_fast_path(const Stream& stream) {
    return is_already_noted(stream) && !watchdog_.has_waiters() ? &submission_ : nullptr;
  }
  // Runs work that neither waits for snapshots nor is waited for.
  void run_unordered(const Stream& stream, DriverCall& call);
  // Another context's work may have written anywhere here.
  void note_outside_writes() {
    apply(Event::outside_write);
    if (auditor_) auditor_->note_neighbour();
  }

  void settle(const Stream& stream);
  void close(const std::optional<Stream>& stream);
  Watchdog& watchdog() { return watchdog_; }
  const snapshot::Kernels& kernels() const { return scanner_->kernels(); }

  // Whether the context has had a fault. If so, the snapshots that remain are given up.
  bool check_failed();
  // Waits for the snapshots that are queued, and gives them up if the GPU shows no progress for the timeout.
  void drain();
  // Before the context ends: waits for the streams of other contexts that were ordered here, while those contexts run.
  void await_foreign_work(const std::function<bool(const Context&)>& is_running);
  // Once snapshots have been stopped: returns when none can read memory any more.
  void await_last_scan();
  void close() { drainer()->close(); }
  // Snapshots that are queued do nothing, and hold nothing up.
  void abandon(std::string_view skip_reason);

 private:
  using Event = ContextState::Event;
  // Returns the state before it.
  ContextState apply(Event event);
  ContextState state() const { return state_; }
  bool failed() const { return state().phase == ContextState::Phase::failed; }
  bool active() const { return !state().is_over() && !journal_.snapshots_stopped(); }
  bool is_already_noted(const Stream& stream) const {
    return state().has_unrecorded_work && order_.is_still_working(stream);
  }
  bool abandoned() const { return scanner_->ring().abandoned(); }
  std::shared_ptr<RingDrainer> drainer();
  std::shared_ptr<RingDrainer> new_drainer();
  // Runs our own driver calls. An error in them ends the snapshots, and never reaches the program.
  template <class Calls>
  bool run_guarded(const Calls& calls);
  void require_lock(const SubmissionLock::Guard& pass);
  void add_to_scanner(const capture::Allocation& allocation, bool was_tracked = false);
  void take_before(const Stream& stream, const LaunchDetails& details, PendingSnapshots& pending);
  void take_after(const Stream& stream, const LaunchDetails& details, PendingSnapshots& pending);
  void follow_snapshots(const Stream& stream);
  void run_pending_audit(const capture::Allocation* about_to_go = nullptr);
  void announce_work(std::optional<AddressSpan> written);
  void run_in_order(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call);
  bool await_snapshot(std::uint32_t snapshot, std::optional<std::chrono::milliseconds> patience);

  void watch(std::chrono::milliseconds stalled);
  void give_up_ordering(std::chrono::milliseconds waited);
  void try_to_resume(SubmissionLock::Guard& pass);

  Device& device_;
  const Context& context_;
  Journal& journal_;
  Watchdog watchdog_;
  CUstream idle_stream_;  // never has work, so a query of it gives only the context's fault
  std::shared_ptr<snapshot::Scanner> scanner_;
  SubmissionLock submission_;

  std::mutex mutex_;  // of the scanner, the order and the auditor, among those who share the submission lock
  StreamOrder order_;
  std::optional<Auditor> auditor_;

  std::atomic<ContextState> state_{};
  std::mutex drainer_mutex_;  // also of abandoning and resuming; never held over a call to the driver
  std::shared_ptr<RingDrainer> drainer_;
};

}  // namespace reprise::interpose
