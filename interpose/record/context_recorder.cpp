#include "record/context_recorder.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;

CUstream create_stream(Device& device) {
  CUstream stream = nullptr;
  check(device, device.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return stream;
}

snapshot::Scanner::Options scanner_options(const capture::RecordOptions& options) {
  return {options.state == capture::StateLevel::full, options.scope == capture::Scope::reachable};
}

}  // namespace

ContextRecorder::ContextRecorder(Device& device, const Context& context, Journal& journal,
                                 const capture::RecordOptions& options)
    : device_{device},
      context_{context},
      journal_{journal},
      patience_{options.timeout},
      idle_stream_{create_stream(device)},
      scanner_{std::make_shared<snapshot::Scanner>(device, context.gpu, scanner_options(options), idle_stream_)},
      order_{device, scanner_->ring()} {
  Collector::Callbacks callbacks{
      [this](Hash hash, ByteView bytes, capture::Effort effort) { return journal_.store_chunk(hash, bytes, effort); },
      [this](std::chrono::milliseconds stalled) { watch(stalled); }};
  collector_ = std::make_shared<Collector>(scanner_, std::move(callbacks));
}

bool ContextRecorder::attempt(const std::function<void()>& calls) {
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

void ContextRecorder::add(const capture::Allocation& allocation) {
  const Gate::Pass pass{gate_, Gate::Mode::shared, patience_};
  if (!pass) give_up_ordering();
  journal_.add(allocation);
  attempt([&] { scanner_->add(allocation.id, allocation.address, allocation.size, is_shared(allocation.kind)); });
}

void ContextRecorder::remove(const capture::Allocation& allocation, const Stream* in_stream) {
  std::uint32_t last_reader = 0;
  {
    const Gate::Pass pass{gate_, Gate::Mode::shared, patience_};
    if (!pass) give_up_ordering();
    journal_.add(capture::Free{allocation.id});
    attempt([&] { scanner_->remove(allocation.address); });
    // Freeing pool memory waits for nothing by itself, and the program may count on the host not waiting either.
    if (pass && in_stream != nullptr && in_stream->context == &context_) return follow_snapshots(*in_stream);
    last_reader = scanner_->last_queued();
  }
  // No limit is needed: the driver's own free waits for all the context's work.
  await_snapshot(last_reader, std::nullopt);
}

void ContextRecorder::record_launch(const Stream& stream, LaunchDetails details, DriverCall& call) {
  const Gate::Pass pass{gate_, Gate::Mode::alone, patience_};
  if (!pass) give_up_ordering();
  PendingSnapshots pending;
  const bool started = attempt([&] {
    const ScopedContext scope{device_, context_.handle};
    order_.before_snapshots(stream, scanner_->last_queued() + 1);
    pending = {collector_, scanner_->before(stream.handle, details.roots), 0, std::exchange(unrecorded_work_, false)};
    order_.after_snapshots(stream, pending.before);
  });
  // Now, since the launch may block: with CUDA_LAUNCH_BLOCKING, or when the driver's queue is full.
  if (started) collector_->wake();

  if (call.run() != CUDA_SUCCESS && !(started && check_failed())) {
    if (started) journal_.add_snapshots(std::move(pending));
    return;
  }
  const bool finished = started && attempt([&] {
                          const ScopedContext scope{device_, context_.handle};
                          pending.after = scanner_->after(stream.handle);
                          order_.after_snapshots(stream, pending.after);
                        });
  if (finished) collector_->wake();
  if (!started) details.record.gap = failed_ ? "an earlier launch had failed" : journal_.stop_reason();
  journal_.add_launch(std::move(details.record), std::move(pending));
}

// Even when no more snapshots are taken, the stream's next work must not run into those that are queued.
void ContextRecorder::follow_snapshots(const Stream& stream) {
  if (failed_ || scanner_->ring().finished() == scanner_->last_queued()) return;
  const std::lock_guard lock{mutex_};
  order_.before_work(stream);
}

void ContextRecorder::note_written(std::optional<AddressSpan> written) {
  if (written) return scanner_->mark_written(written->address, written->size);
  scanner_->mark_all_written();
  unrecorded_work_ = true;
}

void ContextRecorder::run_unrecorded(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call) {
  const Gate::Pass pass{gate_, Gate::Mode::shared, patience_};
  if (!pass) return give_up_ordering();
  follow_snapshots(stream);
  if (call.run() != CUDA_SUCCESS) return;
  attempt([&] {
    note_written(written);
    order_.after_work(stream);
  });
}

void ContextRecorder::mark_written(std::optional<AddressSpan> written) {
  attempt([&] { note_written(written); });
}

void ContextRecorder::settle(const std::optional<Stream>& stream) {
  attempt([&] {
    const ScopedContext scope{device_, context_.handle};
    order_.settle(stream);
  });
}

bool ContextRecorder::check_failed() {
  if (failed_) return true;
  const ScopedContext scope{device_, context_.handle};
  const CUresult status = device_.cuStreamQuery(idle_stream_);
  if (status == CUDA_SUCCESS || status == CUDA_ERROR_NOT_READY) return false;
  if (!failed_.exchange(true) && status != CUDA_ERROR_DEINITIALIZED)
    journal_.add_note(fmt::format("the program's GPU work failed with {}", error_name(device_, status)));
  collector_->close();
  return true;
}

bool ContextRecorder::await_snapshot(std::uint32_t snapshot, std::optional<std::chrono::milliseconds> patience) {
  const snapshot::Ring& ring = scanner_->ring();
  stalled_ = 0ms;
  for (auto pause = 10us; ring.finished() < snapshot; pause = std::min(2 * pause, 500us)) {
    const bool scanning = ring.started() != ring.finished();
    if (check_failed() || (ring.abandoned() && !scanning) || (patience && stalled_.load() > *patience)) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void ContextRecorder::drain() {
  if (await_snapshot(scanner_->last_queued(), patience_) || failed_ || scanner_->ring().abandoned()) return;
  const std::string message = fmt::format(
      "a launch was still running {} after the program was done with the GPU, so it has no result; if it needs longer, "
      "raise --timeout",
      format_duration(patience_));
  journal_.add_note(message);
  tell_user(message);
  failed_ = true;
  abandon();
}

// On the collector's thread.
void ContextRecorder::watch(std::chrono::milliseconds stalled) {
  stalled_ = stalled;
  snapshot::Ring& ring = scanner_->ring();
  if (ring.abandoned()) return order_.release(scanner_->last_queued());
  if (stalled > patience_ && order_.last_held_snapshot() > ring.finished() && !failed_) give_up_ordering();
}

// Work that reprise put in order may be waiting for work that reprise put after it.
void ContextRecorder::give_up_ordering() {
  if (scanner_->ring().abandoned()) return;
  journal_.stop_snapshots(fmt::format(
      "GPU work made no progress for {} while other work was held back behind it, so the two now overlap; if a kernel "
      "really runs that long, raise --timeout",
      format_duration(patience_)));
  abandon();
}

void ContextRecorder::abandon() {
  scanner_->ring().abandon();
  order_.release(scanner_->last_queued());
  gate_.throw_open();
  collector_->close();
}

}  // namespace reprise::interpose
