#include "record/checkpoints/checkpoint_recorder.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

constexpr std::chrono::milliseconds kShortestInterval{2000};
constexpr int kIntervalPerCost = 50;

bool is_in_checkpoints(const capture::Allocation& allocation) {
  return allocation.tracked && !is_shared(allocation.kind);
}

}  // namespace

CheckpointRecorder::CheckpointRecorder(Device& device, const Context& context, Journal& journal, SubmissionLock& lock,
                                       const options::RecordOptions& options, NanWatch* nans)
    : device_{device},
      journal_{journal},
      lock_{lock},
      options_{options},
      nans_{nans},
      own_stream_{&context, context.handle, create_stream(device)},
      scanner_{std::make_shared<snapshot::Scanner>(device, context.gpu, snapshot::Scanner::Options{.with_bytes = true},
                                                   own_stream_.handle)},
      inputs_{device, journal, own_stream_, options, scanner_->kernels(), nans},
      drainer_{std::make_shared<RingDrainer>(
          scanner_,
          RingDrainer::Callbacks{std::bind_front(&Journal::store_chunks, &journal),
                                 std::bind_front(&Journal::room, &journal), [](std::chrono::milliseconds) {}})},
      due_{Clock::now() + options.checkpoint_every.value_or(kShortestInterval)} {}

bool CheckpointRecorder::is_active() {
  if (!is_over_ && journal_.snapshots_stopped()) end_log({journal_.stop_reason()});
  return !is_over_;
}

void CheckpointRecorder::end_log(capture::Gap gap) {
  if (is_over_.exchange(true)) return;
  inputs_.abandon();
  journal_.add(std::move(gap));
}

void CheckpointRecorder::run_guarded(const std::function<void()>& calls) {
  try {
    const std::lock_guard lock{mutex_};
    if (is_active()) calls();
  } catch (const std::exception& error) {
    if (!check_failed()) journal_.stop_snapshots(error.what());
  }
}

void CheckpointRecorder::add(const capture::Allocation& allocation) {
  if (is_in_checkpoints(allocation))
    run_guarded([&] {
      scanner_->add(allocation.id, allocation.address, allocation.size, false);
      new_bytes_ += allocation.size;
    });
  if (is_active()) inputs_.add(allocation);
}

void CheckpointRecorder::remove(const capture::Allocation& allocation, Release release) {
  if (is_in_checkpoints(allocation))
    run_guarded([&] {
      scanner_->remove(allocation.address);
      new_bytes_ -= std::min(new_bytes_, allocation.size);
    });
  inputs_.remove(allocation, release);
}

void CheckpointRecorder::note_work(const Stream& stream) {
  run_guarded([&] { streams_.add(stream); });
}

void CheckpointRecorder::close(const std::optional<Stream>& stream) {
  run_guarded([&] { streams_.close(stream); });
}

CUresult CheckpointRecorder::fault() const {
  const ScopedContext scope{device_, own_stream_.scope};
  const CUresult status = device_.cuStreamQuery(own_stream_.handle);
  return status == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : status;
}

bool CheckpointRecorder::check_failed() {
  const CUresult status = fault();
  if (status == CUDA_SUCCESS) return false;
  if (is_over_ || status == CUDA_ERROR_DEINITIALIZED) return true;
  const std::string text = fmt::format("the program's GPU work failed with {}", error_name(device_, status));
  journal_.add_note(text);
  end_log({text, status});
  journal_.persist_all();  // the program may abort next
  return true;
}

// On disk, what counts is how fast the capture grows. In the spool, it is the program's time; and memory that is new
// will not have to be stored again, unless it changes.
CheckpointRecorder::Clock::duration CheckpointRecorder::spacing(Clock::duration cost,
                                                                std::uint64_t changed_bytes) const {
  constexpr double kStoredPerSecond = 128 << 20;
  if (options_.checkpoint_every) return *options_.checkpoint_every;
  const auto changed = static_cast<double>(changed_bytes);
  std::chrono::duration<double> least = kIntervalPerCost * cost;
  if (!options_.uses_spool()) least = std::max(least, std::chrono::duration<double>{changed / kStoredPerSecond});
  if (options_.uses_spool() && new_bytes_ != 0 && changed_bytes != 0)
    least *= std::max(0.0, 1 - static_cast<double>(new_bytes_) / changed);
  return std::max<Clock::duration>(kShortestInterval, std::chrono::ceil<Clock::duration>(least));
}

bool CheckpointRecorder::must_keep_log() {
  if (nans_ == nullptr) return false;
  inputs_.probe(own_stream_, nans_->search_of_checkpoint());
  const ScopedContext scope{device_, own_stream_.scope};
  check(device_, device_.cuStreamSynchronize(own_stream_.handle), "search for NaNs");
  journal_.persist_all();
  return nans_->awaits_launcher();
}

void CheckpointRecorder::take_checkpoint(Contents contents) {
  const auto start = Clock::now();
  if (must_keep_log()) {
    due_ = Clock::now() + options_.checkpoint_every.value_or(kShortestInterval);
    return;
  }
  const bool is_last = is_ending_;
  const bool is_stored = contents == Contents::stored && !is_last;
  journal_.prepare_checkpoint(is_stored);
  const std::uint64_t consumed = scanner_->ring().consumed();
  const ScopedContext scope{device_, own_stream_.scope};
  scanner_->mark_all_written();
  const std::uint32_t snapshot =
      is_stored ? scanner_->before(own_stream_.handle, {}) : scanner_->audit(own_stream_.handle, false);
  drainer_->wake();
  check(device_, device_.cuStreamSynchronize(own_stream_.handle), "take a checkpoint");
  journal_.add_snapshots(
      {.drainer = drainer_, .before = snapshot, .checkpoint = journal_.next_launch(), .is_unstored = !is_stored});
  journal_.persist_finished();
  streams_.forget_work();
  inputs_.end_gap();
  const auto end = Clock::now();
  const auto cost = std::chrono::ceil<std::chrono::milliseconds>(end - start);
  log_debug("took a checkpoint before launch {}, in {}", journal_.next_launch(), format_duration(cost));
  due_ = end + spacing(cost, (scanner_->ring().consumed() - consumed) * kChunkSize);
  new_bytes_ = 0;
  if (is_last) is_over_ = true;
}

bool CheckpointRecorder::try_checkpoint(Contents contents, std::chrono::milliseconds patience) {
  // It never waits for the lock, whose holder may be blocked on something that only this thread can do.
  const SubmissionLock::Guard alone{lock_, SubmissionLock::Mode::alone, {}};
  if (!alone) return false;
  bool is_busy = false;
  run_guarded([&] {
    CUresult status = streams_.query();
    if (patience.count() != 0)
      poll_until(patience, [&] { return (status = streams_.query()) != CUDA_ERROR_NOT_READY; });
    is_busy = status == CUDA_ERROR_NOT_READY;
    if (!is_busy) check(device_, status, "ask after a stream");
    if (!is_busy) next_wait_ = Clock::now() + kShortestInterval;
    if (!is_busy && (streams_.had_work() || is_ending_)) take_checkpoint(contents);
  });
  return !is_busy;
}

void CheckpointRecorder::waited(CUresult result) {
  if (result != CUDA_SUCCESS) {
    check_failed();
  } else if (const auto now = Clock::now(); is_ending_ || now >= due_.load()) {
    // A program that always has work queued would never get one, so that work is waited for. It may itself be waiting
    // for the host, so not for long, and not often.
    const bool is_overdue = now >= std::max(due_.load() + kShortestInterval, next_wait_.load());
    if (!try_checkpoint(Contents::stored, is_overdue ? options_.hold : std::chrono::milliseconds{}) && is_overdue)
      next_wait_ = Clock::now() + kIntervalPerCost * (Clock::now() - now);
  }
  // The spool gets the log within milliseconds anyway, and a fault is reported only once it has.
  if (!options_.uses_spool() || inputs_.has_urgent()) inputs_.persist();
}

void CheckpointRecorder::begin_interval() {
  run_guarded([&] { take_checkpoint(Contents::stored); });
}

void CheckpointRecorder::end_at_next_wait() {
  is_ending_ = true;
  poll_until(options_.timeout, [&] { return !is_active() || try_checkpoint(Contents::unstored); });
}

void CheckpointRecorder::end_at(capture::Event event) {
  if (event == capture::Event::fault) check_failed();
  if (event == capture::Event::hang)
    end_log({.reason = "a launch ran for more than " + format_duration(options_.timeout), .hang = true});
  end_log({"the program did not wait for the GPU again before the log was written"});
}

void CheckpointRecorder::drain(Contents contents) {
  if (!is_active() || check_failed() || poll_until(options_.timeout, [&] { return try_checkpoint(contents); })) return;
  const std::string message = fmt::format(
      "work was still running {} after the program was done with the GPU, so no checkpoint follows it; if it needs "
      "longer, raise --timeout",
      format_duration(options_.timeout));
  tell_user(message);
  end_log({message});
}

void CheckpointRecorder::close() {
  // Under the lock, so that no checkpoint is cut off.
  const std::lock_guard lock{mutex_};
  if (is_active() && streams_.had_work()) end_log({"the program went on after its last checkpoint"});
  is_over_ = true;
  inputs_.abandon();
  drainer_->close();
}

}  // namespace reprise::interpose
