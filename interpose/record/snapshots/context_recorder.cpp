#include "record/snapshots/context_recorder.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kReleased =
    "it overlapped with other work, because kernels or streams seemed to wait for each other or for the host";

snapshot::Scanner::Options scanner_options(const options::RecordOptions& options) {
  return {options.state == capture::StateLevel::full, options.scope == capture::Scope::reachable,
          options.lists_addresses()};
}

}  // namespace

ContextRecorder::ContextRecorder(Device& device, const Context& context, Journal& journal, ProgramOrder& program_order,
                                 const options::RecordOptions& options)
    : device_{device},
      context_{context},
      journal_{journal},
      watchdog_{options.hold, options.timeout},
      idle_stream_{create_stream(device)},
      scanner_{std::make_shared<snapshot::Scanner>(device, context.gpu, scanner_options(options), idle_stream_)},
      order_{device, context, scanner_->ring(), program_order},
      auditor_{options.scope == capture::Scope::reachable
                   ? std::optional<Auditor>{std::in_place, device, context, *scanner_, order_}
                   : std::nullopt},
      drainer_{new_drainer()} {}

std::shared_ptr<RingDrainer> ContextRecorder::new_drainer() {
  RingDrainer::Callbacks callbacks{[this](std::vector<capture::Chunk> chunks, capture::Effort effort) {
                                     return journal_.store_chunks(std::move(chunks), effort);
                                   },
                                   [this] { return journal_.room(); },
                                   [this](std::chrono::milliseconds stalled) { watch(stalled); }};
  return std::make_shared<RingDrainer>(scanner_, std::move(callbacks));
}

std::shared_ptr<RingDrainer> ContextRecorder::drainer() {
  const std::lock_guard lock{drainer_mutex_};
  return drainer_;
}

ContextState ContextRecorder::apply(Event event) {
  ContextState before = state_;
  while (!state_.compare_exchange_weak(before, transition(before, event))) continue;
  return before;
}

template <class Calls>
bool ContextRecorder::run_guarded(const Calls& calls) {
  if (!active()) return false;
  try {
    const std::lock_guard lock{mutex_};
    calls();
    return true;
  } catch (const std::exception& error) {
    if (!check_failed()) journal_.stop_snapshots(error.what());
    return false;
  }
}

void ContextRecorder::require_lock(const SubmissionLock::Guard& pass) {
  if (!pass) give_up_ordering(watchdog_.timeout());
}

void ContextRecorder::add_to_scanner(const capture::Allocation& allocation, bool was_tracked) {
  scanner_->add(allocation.id, allocation.address, allocation.size, is_shared(allocation.kind),
                allocation.reservation && !is_shared(allocation.kind) ? *allocation.reservation + 1 : 0, was_tracked);
  if (auditor_) auditor_->note_write({allocation.address, allocation.size});
}

// The caller shares the submission lock, so that this does not come between a launch's snapshots.
void ContextRecorder::run_pending_audit(const capture::Allocation* about_to_go) {
  if (!auditor_ || !auditor_->is_pending()) return;
  run_guarded([&] {
    if (state().has_outside_writes || abandoned()) auditor_->lose_track();
    if (!auditor_->is_pending()) return;
    const PendingSnapshots pending{.drainer = drainer(), .audit_entry = auditor_->run_pending(about_to_go)};
    journal_.add_snapshots(pending);
    pending.drainer->wake();
  });
}

void ContextRecorder::announce_work(std::optional<AddressSpan> written) {
  if (!auditor_ || state().has_unrecorded_work) return;
  if (!written) run_pending_audit();
  run_guarded([&] { written ? auditor_->note_write(*written) : auditor_->lose_track(); });
}

void ContextRecorder::add(const capture::Allocation& allocation) {
  const SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()};
  require_lock(pass);
  journal_.add(allocation);
  run_guarded([&] { add_to_scanner(allocation); });
}

void ContextRecorder::remove(const capture::Allocation& allocation, Release release, const capture::Free& free) {
  std::uint32_t last_reader = 0;
  {
    const SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()};
    require_lock(pass);
    if (!release.is_gone && !is_shared(allocation.kind)) run_pending_audit(&allocation);
    journal_.add(free);
    run_guarded([&] { scanner_->remove(allocation.address); });
    if (release.only_renamed) return;
    // Freeing pool memory waits for nothing by itself, and the program may count on the host not waiting either.
    if (release.in_stream != nullptr && release.in_stream->context == &context_) {
      follow_snapshots(*release.in_stream);
      if (!abandoned()) return;
    }
    last_reader = scanner_->last_queued();
  }
  // The driver's own free of these waits for all the context's work. Any other wait is ours, and the watchdog's to end.
  const bool waits_anyway =
      !allocation.physical && (allocation.kind == capture::MemoryKind::device || is_host_writable(allocation.kind));
  watchdog_.held_threads += !waits_anyway;
  await_snapshot(last_reader, std::nullopt);
  watchdog_.held_threads -= !waits_anyway;
}

void ContextRecorder::replace(const Subdivision::Replacement& replacement) {
  const SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()};
  require_lock(pass);
  // An allocation that is whole again is about to be freed, and its parts hold the evidence.
  if (!replacement.come.empty() && !capture::is_part(replacement.come.begin()->first)) run_pending_audit();
  for (const capture::Allocation& gone : replacement.gone) journal_.add(capture::Free{.id = gone.id, .divided = true});
  for (const auto& [id, come] : replacement.come) journal_.add(come);
  run_guarded([&] {
    for (const capture::Allocation& gone : replacement.gone) scanner_->remove(gone.address);
    for (const auto& [id, come] : replacement.come) add_to_scanner(come, true);
  });
}

void ContextRecorder::take_before(const Stream& stream, const LaunchDetails& details, PendingSnapshots& pending) {
  const ScopedContext scope{device_, stream.scope};
  order_.before_snapshots(stream, scanner_->last_queued() + 1);
  const ContextState begun = transition(apply(Event::before_begun), Event::before_begun);
  if (details.copy_arrays(begun.has_unrecorded_work) || begun.has_unrecorded_work) scanner_->mark_all_written();
  if (auditor_ && begun.has_unrecorded_work) auditor_->lose_track();
  if (auditor_) pending.audit_entry = auditor_->before_launch(stream);
  pending.before = scanner_->before(
      stream.handle, details.roots,
      details.module ? snapshot::Variables{details.module->id, details.module->variables} : snapshot::Variables{});
  pending.reached = scanner_->rooted();
  pending.drainer = drainer();
  pending.follows_unrecorded_work = apply(Event::before_queued).has_unrecorded_work;
  if (begun.is_restarted) pending.restarts_context = context_.record.id;
  watchdog_.note_launch(pending.before, details.record.kernel, scanner_->ring().finished());
  order_.after_snapshots(stream, pending.before);
}

void ContextRecorder::take_after(const Stream& stream, const LaunchDetails& details, PendingSnapshots& pending) {
  const ScopedContext scope{device_, stream.scope};
  for (const std::uint64_t address : details.freed) scanner_->remove(address);
  for (const capture::Allocation& made : details.finish()) {
    journal_.add(made);
    if (!made.tracked) continue;
    add_to_scanner(made);
    pending.reached.push_back(made.id);
  }
  pending.after = scanner_->after(stream.handle);
  order_.after_snapshots(stream, pending.after);
}

void ContextRecorder::record_launch(const Stream& stream, LaunchEntry& entry, DriverCall& call) {
  SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::alone, watchdog_.timeout()};
  require_lock(pass);
  if (abandoned()) try_to_resume(pass);

  LaunchDetails& details = entry.details;
  PendingSnapshots& pending = entry.pending;
  if (!pass || abandoned() || !run_guarded([&] { take_before(stream, details, pending); })) {
    pending = {};
    details.record.skip_reason = state().is_over() ? "an earlier launch had failed"
                                 : active()        ? std::string{kReleased}
                                                   : journal_.stop_reason();
    if (active()) details.record.overlapped = true;
    run_in_order(stream, std::nullopt, call);
    if (entry.was_made(call)) entry.log();
    return;
  }
  // Now, since the launch may block: with CUDA_LAUNCH_BLOCKING, or when the driver's queue is full.
  pending.drainer->wake();
  if (call.run() != CUDA_SUCCESS && !check_failed()) return journal_.add_snapshots(std::move(pending));
  if (run_guarded([&] { take_after(stream, details, pending); })) pending.drainer->wake();
  entry.log();
  if (order_.last_held_snapshot() != 0) journal_.note_ordering();
}

// Even when no more snapshots are taken, the stream's next work must not run into those that are queued.
void ContextRecorder::follow_snapshots(const Stream& stream) {
  if (failed() || abandoned() || scanner_->ring().finished() == scanner_->last_queued()) return;
  const std::lock_guard lock{mutex_};
  order_.before_work(stream);
  if (order_.last_held_snapshot() != 0) journal_.note_ordering();
}

void ContextRecorder::run_in_order(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call) {
  announce_work(written);
  follow_snapshots(stream);
  if (call.run() == CUDA_SUCCESS) note_work(stream, written);
}

void ContextRecorder::note_work(const Stream& stream, std::optional<AddressSpan> written) {
  if (is_already_noted(stream)) return;
  run_guarded([&] {
    if (written) scanner_->mark_written(written->address, written->size);
    if (!written) apply(Event::unrecorded_work);
    order_.after_work(stream);
  });
}

void ContextRecorder::run_unrecorded(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call) {
  const SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()};
  require_lock(pass);
  run_in_order(stream, written, call);
}

// The GPU counts it as it begins and ends, so each snapshot knows whether the two really met.
void ContextRecorder::run_unordered(const Stream& stream, DriverCall& call) {
  if (!active()) return;
  settle(stream);
  const ScopedContext scope{device_, stream.scope};
  scanner_->begin_unordered(stream.handle);
  call.run();
  scanner_->end_unordered(stream.handle);
  apply(Event::outside_write);
}

void ContextRecorder::settle(const Stream& stream) {
  run_guarded([&] { order_.settle(stream); });
}

void ContextRecorder::close(const std::optional<Stream>& stream) {
  run_guarded([&] { order_.close(stream); });
}

bool ContextRecorder::check_failed() {
  if (failed()) return true;
  const ScopedContext scope{device_, context_.handle};
  const CUresult status = device_.cuStreamQuery(idle_stream_);
  if (status == CUDA_SUCCESS || status == CUDA_ERROR_NOT_READY) return false;
  if (apply(Event::fault).phase != ContextState::Phase::failed && status != CUDA_ERROR_DEINITIALIZED)
    journal_.add_note(fmt::format("the program's GPU work failed with {}", error_name(device_, status)));
  drainer()->close();
  return true;
}

bool ContextRecorder::await_snapshot(std::uint32_t snapshot, std::optional<std::chrono::milliseconds> patience) {
  const snapshot::Ring& ring = scanner_->ring();
  watchdog_.last_stall = 0ms;
  for (auto pause = 10us; ring.finished() < snapshot; pause = std::min(2 * pause, 500us)) {
    if (check_failed() || ring.has_stopped() || (patience && watchdog_.last_stall.load() > *patience)) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void ContextRecorder::drain() {
  if (auditor_ && auditor_->is_pending())
    if (const SubmissionLock::Guard pass{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()}; pass)
      run_pending_audit();
  if (await_snapshot(scanner_->last_queued(), watchdog_.timeout()) || failed() || abandoned()) return;
  const std::string message = fmt::format(
      "a launch was still running {} after the program was done with the GPU, so it has no result; if it needs longer, "
      "raise --timeout",
      format_duration(watchdog_.timeout()));
  journal_.add_note(message);
  tell_user(message);
  apply(Event::timeout);
  abandon({});
}

// However long it takes, since they would fault on words that go with this context.
void ContextRecorder::await_foreign_work(const std::function<bool(const Context&)>& is_running) {
  const auto is_over = [&] {
    std::unique_lock lock{mutex_};
    const std::set<const Context*> writers = order_.foreign_writers();
    lock.unlock();
    return std::ranges::none_of(writers, [&](const Context* other) { return is_running(*other); });
  };
  while (!poll_until(watchdog_.timeout(), is_over)) give_up_ordering(watchdog_.timeout());
}

void ContextRecorder::await_last_scan() {
  // A launch that is being recorded has queued its snapshots by then.
  require_lock(SubmissionLock::Guard{submission_, SubmissionLock::Mode::shared, watchdog_.timeout()});
  ++watchdog_.held_threads;
  await_snapshot(scanner_->last_queued(), std::nullopt);
  --watchdog_.held_threads;
}

// On the drainer's thread.
void ContextRecorder::watch(std::chrono::milliseconds stalled) {
  watchdog_.last_stall = stalled;
  const snapshot::Ring& ring = scanner_->ring();
  // A stream that is let go may free what a scan is reading.
  if (ring.has_stopped() || (failed() && ring.abandoned())) return order_.release(scanner_->last_queued());
  if (failed() || ring.abandoned() || ring.is_scanning()) return;
  if (order_.last_held_snapshot() <= ring.finished() && !submission_.has_waiters() && watchdog_.held_threads == 0)
    return;
  if (const auto limit = watchdog_.judge(stalled, ring.finished())) give_up_ordering(*limit);
}

// Work that reprise put in order may be waiting for work that reprise put after it.
void ContextRecorder::give_up_ordering(std::chrono::milliseconds waited) {
  if (abandoned()) return;
  abandon(kReleased);
  journal_.tell_once(
      fmt::format("GPU work made no progress for {} while other work was held back behind it, so the two now overlap "
                  "and lose their snapshots; if a kernel really runs that long, raise {}",
                  format_duration(waited), waited < watchdog_.timeout() ? "--hold" : "--hold and --timeout"));
}

void ContextRecorder::abandon(std::string_view skip_reason) {
  const std::lock_guard lock{drainer_mutex_};
  scanner_->ring().abandon();
  apply(Event::release);
  submission_.disable();
  drainer_->close(skip_reason);
}

// Snapshots that were given up still sit in their streams, so nothing can start again until those have run dry.
void ContextRecorder::try_to_resume(SubmissionLock::Guard& pass) {
  const auto is_idle = [&] {
    bool idle = false;
    run_guarded([&] { idle = order_.is_idle(); });
    return idle;
  };
  // The wait is short and comes once, since what is stuck may be waiting for this very launch.
  const bool has_waited = apply(Event::wait).phase == ContextState::Phase::polling;
  if (!active() || !poll_until(has_waited ? 0ms : watchdog_.hold() / 2, is_idle)) return;
  if (!pass.try_to_enable()) return;
  if (!is_idle()) return submission_.disable();
  drainer()->stop();
  const bool resumed = run_guarded([&] {
    const std::lock_guard lock{drainer_mutex_};
    scanner_->restart();
    drainer_ = new_drainer();
    apply(Event::resume);
  });
  if (!resumed) submission_.disable();
}

}  // namespace reprise::interpose
