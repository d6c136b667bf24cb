#include "record/journal/journal.hpp"

#include "base/log.hpp"
#include "base/thread.hpp"
#include "record/annotations/libraries.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLongestQueue = 1 << 16;
constexpr std::size_t kMostCallsInItem = 16;
constexpr int kQuietRoundsToRest = 50;

std::uint32_t last_snapshot(const PendingSnapshots& snapshots) {
  return std::max({snapshots.before, snapshots.after, snapshots.audit_entry ? snapshots.audit_entry->snapshot : 0});
}

const Snapshot* or_null(const std::optional<Snapshot>& snapshot) { return snapshot ? &*snapshot : nullptr; }

}  // namespace

void Journal::open(const fs::path& capture, capture::ProcessInfo info, const options::RecordOptions& options,
                   Callbacks callbacks) {
  info_ = info;
  // Its part of the capture gets memory only from the launcher.
  if (options.uses_spool()) info_.state = capture::StateLevel::none;
  callbacks_ = std::move(callbacks);
  budget_ = std::make_unique<SizeBudget>(capture, options.max_size);
  writer_ = std::make_unique<capture::ProcessWriter>(
      capture, info_, [this](std::uint64_t bytes) { budget_->admit(bytes); }, capture::own_rank());
  if (options.on.empty()) {
    writer_->limit_log([this](std::uint64_t bytes) { return budget_->grant_log(bytes); });
    sink_ = &file_sink_.emplace(*writer_);
  } else {
    sink_ = &flight_.emplace(*writer_, info_, options, [this](std::uint64_t bytes) { budget_->admit_unlisted(bytes); });
  }
  stores_bytes_ = stores_bytes(info.state);
  if (options.uses_spool())
    sink_ = &rolling_log_.emplace(*flight_, files().number(), std::move(info), options,
                                  std::bind_front(&Journal::stop_snapshots, this));
  thread_ = start_quiet_thread("reprise-journal", [this] { run(); });
  const std::lock_guard lock{mutex_};
  running_ = true;
}

void Journal::close() {
  {
    const std::lock_guard lock{mutex_};
    push_calls();
    closing_ = true;
    work_.notify_one();
  }
  thread_.join();
  seal();
}

void Journal::seal() {
  if (std::exchange(is_sealed_, true)) return;
  if (rolling_log_) run_guarded([&] { rolling_log_->seal(loaded_gpu_libraries()); });
  if (flight_) run_guarded([&] { flight_->finish(seen_); });
  // A pack that could not be written has a torn end, so such a capture stays without its seal.
  if (!fs::exists(files().failure_mark())) run_guarded([&] { writer_->seal(loaded_gpu_libraries()); });
}

// Waiting for the writer is safe only while the writer is not waiting for the GPU, which may be waiting for us.
void Journal::make_room(std::unique_lock<std::mutex>& lock) {
  if (queue_.size() == kLongestQueue / 2) work_.notify_one();
  progress_.wait(lock, [&] { return queue_.size() < kLongestQueue || waiting_for_gpu_ || !running_; });
}

std::uint32_t Journal::own_thread() {
  // A forked child inherits the number, but has a journal of its own.
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::pair<const Journal*, std::uint32_t> own;
  if (own.first != this) own = {this, threads_++};
  return own.second;
}

void Journal::push(Item&& item) {
  item.calls.swap(calls_);
  if (closing_ || (!running_ && queue_.size() >= kLongestQueue)) return;
  queue_.push(std::move(item));
  ++pushed_;
}

void Journal::push_calls() {
  if (!calls_.empty()) push({});
}

// Of the next item. One entry does for a run of launches without snapshots, which keeps flush() short.
void Journal::note_unflushed(const PendingSnapshots& snapshots) {
  if (!snapshots.drainer && !unflushed_launches_.empty() && !unflushed_launches_.back().drainer) {
    unflushed_launches_.back().item = pushed_;
  } else {
    unflushed_launches_.push_back({pushed_, snapshots.drainer, last_snapshot(snapshots)});
  }
}

void Journal::add(capture::Record record, std::function<void(capture::Record&)> complete) {
  std::unique_lock lock{mutex_};
  make_room(lock);
  if (auto* free = std::get_if<capture::Free>(&record)) free->next_launch = seen_;
  push({.record = std::move(record), .complete = std::move(complete)});
}

void Journal::add_task(std::function<void()> task) {
  const std::lock_guard lock{mutex_};
  push({.record = {}, .task = std::move(task)});
}

void Journal::add_call(const LoggedCall& call, std::unique_ptr<CallFacts> facts) {
  std::unique_lock lock{mutex_};
  calls_.push_back({call, own_thread(), seen_, std::move(facts)});
  if (calls_.size() < kMostCallsInItem) return;
  push({});
  make_room(lock);
}

void Journal::add_note(std::string text, std::string unsupported_call) {
  std::unique_lock lock{mutex_};
  push({capture::Note{std::move(text), std::move(unsupported_call), seen_}});
}

void Journal::tell_once(const std::string& text) {
  if (const std::lock_guard lock{mutex_}; !told_.insert(text).second) return;
  add_note(text);
  tell_user(text);
}

void Journal::note_ordering() {
  if (has_noted_ordering_.exchange(true)) return;
  const std::lock_guard lock{mutex_};
  push({capture::Note{
      "work that the program had left concurrent was put in order, which can hide a race between streams; "
      "--state none orders nothing",
      {},
      seen_,
      true}});
}

void Journal::add_module(std::uint32_t id, const std::function<std::pair<capture::Module, Bytes>()>& describe) {
  const std::lock_guard adding{modules_mutex_};
  if (modules_.contains(id)) return;
  auto [module, image] = describe();
  modules_.insert(id);
  // Its room is asked for now. By its turn, later launches may have taken all of it.
  if (stores_bytes_ && !rolling_log_ && !try_storing([&, size = image.size()] { budget_->admit(size); })) return;
  const std::lock_guard lock{mutex_};
  push({std::move(module), {}, std::move(image)});
}

std::uint64_t Journal::add_launch(capture::Launch launch, PendingSnapshots snapshots, const LaunchMark& mark,
                                  std::shared_ptr<const capture::GraphLog> nodes) {
  std::unique_lock lock{mutex_};
  make_room(lock);
  if (closing_) return seen_;
  const std::uint64_t number = launch.number = seen_.fetch_add(mark.launches);
  if (const std::uint32_t thread = own_thread(); thread != 0) launch.thread = thread;
  note_unflushed(snapshots);
  push({.record = std::move(launch), .snapshots = std::move(snapshots), .mark = mark, .nodes = std::move(nodes)});
  return number + mark.launches;
}

void Journal::prepare_checkpoint(bool is_stored) {
  add_task([this, is_stored] { run_guarded([&] { sink_->before_checkpoint(is_stored); }); });
  persist_all();
}

void Journal::add_snapshots(PendingSnapshots snapshots) {
  std::unique_lock lock{mutex_};
  if (closing_) return;
  note_unflushed(snapshots);
  push({std::nullopt, std::move(snapshots)});
}

void Journal::persist_finished() {
  std::unique_lock lock{mutex_};
  std::uint64_t wanted = 0;
  for (const auto& [item, drainer, snapshot] : unflushed_launches_) {
    if (drainer && !drainer->is_decided(snapshot)) break;
    wanted = item + 1;
  }
  if (wanted != 0) persist(lock, wanted);
}

void Journal::persist_first(std::uint64_t items) {
  std::unique_lock lock{mutex_};
  if (flushed_ < items) persist(lock, items);
}

std::uint64_t Journal::items() {
  const std::lock_guard lock{mutex_};
  return pushed_;
}

void Journal::persist(std::unique_lock<std::mutex>& lock, std::uint64_t items) {
  wanted_flushed_ = std::max(wanted_flushed_, items);
  work_.notify_one();
  progress_.wait(lock, [&] { return flushed_ >= items || !running_; });
}

void Journal::raise(FailureEvent failure) {
  std::unique_lock lock{mutex_};
  if (!closing_) failure_ = std::move(failure);
  push_calls();
  closing_ = true;
  work_.notify_one();
  progress_.wait(lock, [&] { return !running_; });
}

void Journal::stop_snapshots(const std::string& reason) {
  {
    const std::lock_guard lock{mutex_};
    if (snapshots_stopped_) return;
    stop_reason_ = reason;
    snapshots_stopped_ = true;
  }
  const std::string message = "launches are logged without their memory from here on: " + reason;
  add_note(message);
  tell_user(message);
}

std::string Journal::stop_reason() {
  const std::lock_guard lock{mutex_};
  return stop_reason_;
}

void Journal::report_write_failure(const std::exception& error, bool ends_log) {
  try {
    File::try_create(files().failure_mark());
    if (ends_log) File::try_create(files().log_cut_mark());
  } catch (const Error&) {
    // The message below is all that can be done.
  }
  const std::string reason =
      fmt::format("{}; if the disk is full, free some space or record elsewhere with -o", error.what());
  if (!ends_log) return stop_snapshots(reason);
  snapshots_stopped_ = true;
  tell_user("launches are not even logged from here on: " + reason);
}

bool Journal::store_chunks(std::vector<capture::Chunk> chunks, capture::Effort effort) {
  return try_storing([&] { sink_->store(std::move(chunks), effort); });
}

bool Journal::try_storing(const std::function<void()>& store) {
  try {
    store();
    return true;
  } catch (const SizeLimitReached& limit) {
    stop_snapshots(limit.what());
  } catch (const std::exception& error) {
    rolling_log_ ? stop_snapshots(error.what()) : report_write_failure(error, false);
  }
  return false;
}

// After a failed write the files end in a torn record, and nothing may follow it.
void Journal::run_guarded(const std::function<void()>& write) {
  try {
    if (!broken_) write();
  } catch (const std::exception& error) {
    broken_ = true;
    report_write_failure(error, true);
  }
}

void Journal::await_gpu(const std::function<void()>& wait) {
  const auto set_waiting = [&](bool waiting) {
    sink_->set_journal_busy(!waiting);
    const std::lock_guard lock{mutex_};
    waiting_for_gpu_ = waiting;
    progress_.notify_all();
  };
  flush();
  set_waiting(true);
  wait();
  set_waiting(false);
}

std::optional<Snapshot> Journal::take_snapshot(const PendingSnapshots& pending, std::uint32_t number) {
  if (number == 0) return std::nullopt;
  std::optional<Snapshot> snapshot;
  const auto take = [&] { snapshot = pending.drainer->take(number); };
  pending.drainer->is_ready(number) ? take() : await_gpu(take);
  if (snapshot) list_addresses(*snapshot);
  return snapshot;
}

void Journal::list_addresses(const Snapshot& snapshot) {
  constexpr std::size_t kMostInLine = 1 << 16;
  capture::Addresses listed;
  for (const Snapshot::Chunk& chunk : snapshot.chunks) {
    if (chunk.holds_addresses && address_chunks_.insert(chunk.hash).second) listed.chunks.push_back(chunk.hash);
    if (listed.chunks.size() == kMostInLine || (&chunk == &snapshot.chunks.back() && !listed.chunks.empty()))
      run_guarded([&] { writer_->append(std::exchange(listed, {})); });
  }
}

capture::StateChange Journal::change_of(const Snapshot& snapshot) const {
  capture::StateChange change{{}, snapshot.reached};
  change.chunks.reserve(snapshot.chunks.size());
  const capture::Allocation* allocation = nullptr;
  for (const Snapshot::Chunk& chunk : snapshot.chunks) {
    if (allocation == nullptr || allocation->id != chunk.allocation)
      allocation = sink_->memory().find(chunk.allocation);
    if (allocation == nullptr) continue;
    const auto number = static_cast<std::uint32_t>((chunk.address - allocation->address) / kChunkSize);
    change.chunks.push_back({chunk.allocation, number, chunk.hash});
  }
  return change;
}

std::optional<std::uint64_t> Journal::write_state(capture::StateChange change) {
  try {
    if (!rolling_log_) budget_->admit(change.chunks.size() * sizeof(capture::ChunkChange));
  } catch (const std::exception& limit) {
    stop_snapshots(limit.what());
  }
  std::optional<std::uint64_t> offset;
  run_guarded([&] { offset = sink_->add_state(std::move(change)); });
  return offset;
}

void Journal::write_notes(UnattributedWriteFinder::Notes notes) {
  for (capture::Note& note : notes) run_guarded([&] { writer_->append(std::move(note)); });
}

void Journal::write_snapshots(const PendingSnapshots& pending, capture::Launch* launch) {
  const auto number = launch != nullptr ? std::optional{launch->number} : std::nullopt;
  if (pending.audit_entry) {
    const auto audit = take_snapshot(pending, pending.audit_entry->snapshot);
    write_notes(write_finder_.follow(*pending.audit_entry, or_null(audit), number, sink_->memory()));
  }
  if (pending.before == 0) return;

  std::optional<std::uint64_t> before;
  auto first = take_snapshot(pending, pending.before);
  if (first) {
    first->reached.insert(first->reached.end(), pending.reached.begin(), pending.reached.end());
    capture::StateChange change = change_of(*first);
    change.follows_unrecorded_work = pending.follows_unrecorded_work;
    if (pending.restarts_context) change.chunks = sink_->memory().changes_to(*pending.restarts_context, change.chunks);
    before = write_state(std::move(change));
    sink_->done_with(*first);
  }
  const auto last = take_snapshot(pending, pending.after);
  const auto after = last ? write_state(change_of(*last)) : std::nullopt;
  if (last) sink_->done_with(*last);
  if (pending.audit_entry)
    write_notes(
        write_finder_.check_launch(*pending.audit_entry, or_null(first), or_null(last), number, sink_->memory()));

  if (launch == nullptr) {
    const auto unstored = pending.is_unstored ? std::optional{true} : std::nullopt;
    if (before) run_guarded([&] { sink_->add(capture::State{*before, pending.checkpoint, unstored}, {}); });
    return;
  }
  launch->before = before;
  launch->after = after;
  // With a "before" and no reason to lack an "after", the launch faulted or never ended.
  if (!after) launch->skip_reason = pending.drainer->skip_reason();
  if (last ? (last->overlaps & snapshot::kOverlapsLaunch) != 0 : !launch->skip_reason.empty())
    launch->overlapped = true;
  if (!after && snapshots_stopped_) launch->skip_reason = stop_reason();
  if (!before && launch->skip_reason.empty())
    launch->skip_reason = "it never started: an earlier launch failed or never ended";
}

void Journal::pass_on(const capture::Record& record, const LaunchMark& mark) {
  run_guarded([&] { sink_->add(record, mark); });
  if (callbacks_.follow) callbacks_.follow(record);
}

void Journal::write(Item& item) {
  for (const auto& [logged, thread, next_launch, facts] : item.calls) {
    capture::Call call = logged.record();
    if (facts)
      std::tie(call.site, call.iteration, call.contents, call.source_tensor) =
          std::tie(facts->site, facts->iteration, facts->contents, facts->source_tensor);
    if (thread != 0) call.thread = thread;
    if (call.size) call.next_launch = next_launch;
    pass_on(std::move(call));
  }
  if (item.snapshots.drainer)
    write_snapshots(item.snapshots, item.record ? std::get_if<capture::Launch>(&*item.record) : nullptr);
  if (item.task) std::exchange(item.task, {})();
  if (!item.record) return;
  if (item.nodes) {
    run_guarded([&] { sink_->add_graph(*item.nodes, std::get<capture::Launch>(*item.record), item.mark); });
    if (callbacks_.follow)
      for (const capture::Record& node : item.nodes->nodes) callbacks_.follow(node);
    return;
  }
  if (item.complete) {
    sink_->set_journal_busy(false);
    std::exchange(item.complete, {})(*item.record);
    sink_->set_journal_busy(true);
  }
  if (const auto* launch = std::get_if<capture::Launch>(&*item.record))
    log_debug("launch {}, of kernel {}, is {} {}", launch->number, launch->kernel,
              launch->after ? "recorded" : "logged without a result", launch->skip_reason);
  if (const auto* allocation = std::get_if<capture::Allocation>(&*item.record))
    write_finder_.note_allocation(*allocation);
  if (const auto* free = std::get_if<capture::Free>(&*item.record))
    if (const capture::Allocation* freed = sink_->memory().find(free->id)) write_finder_.note_free(*freed);
  if (auto* module = std::get_if<capture::Module>(&*item.record)) {
    module->size = item.image.size();
    for (ByteView rest = item.image; !rest.empty();) {
      const ByteView chunk = rest.first(std::min<std::size_t>(kChunkSize, rest.size()));
      module->chunks.push_back(hash_bytes(chunk));
      if (stores_bytes_ && !try_storing([&] { sink_->store_code(module->chunks.back(), chunk); })) return;
      rest = rest.subspan(chunk.size());
    }
  }
  pass_on(*item.record, item.mark);
}

void Journal::write_batch(std::list<Item>& batch) {
  sink_->set_journal_busy(true);
  for (Item& item : batch) {
    if (!is_flight_over()) write(item);
    // The item stays, and must not keep a context's ring or a module's image.
    item.snapshots = {};
    item.image = Bytes{};
    item.nodes = {};
    ++written_;
  }
  sink_->set_journal_busy(false);
}

void Journal::write_count(bool is_last) {
  capture::Count count{seen_};
  if (write_finder_.audited() != 0) count.audited = write_finder_.audited();
  const auto now = std::chrono::steady_clock::now();
  if (count.seen == count_written_.seen && count.audited == count_written_.audited) return;
  if (!is_last && now - count_written_at_ < 1s) return;
  count_written_ = count;
  count_written_at_ = now;
  run_guarded([&] { sink_->add(count, {}); });
}

void Journal::flush() {
  run_guarded([&] {
    writer_->flush();
    if (rolling_log_) rolling_log_->flush();
  });
  const std::lock_guard lock{mutex_};
  flushed_ = written_;
  while (!unflushed_launches_.empty() && unflushed_launches_.front().item < flushed_) unflushed_launches_.pop_front();
  progress_.notify_all();
}

void Journal::run() {
  std::unique_lock lock{mutex_};
  int quiet_rounds = kQuietRoundsToRest;
  for (bool last = false; !last;) {
    // Waking this thread for every record would cost the program more than the record does. But what is still queued
    // when the program waits for the GPU adds to that wait.
    work_.wait_for(lock, quiet_rounds < kQuietRoundsToRest ? 1ms : 20ms,
                   [&] { return closing_ || wanted_flushed_ > flushed_ || queue_.size() >= kLongestQueue / 2; });
    quiet_rounds = unflushed_launches_.empty() ? std::min(quiet_rounds + 1, kQuietRoundsToRest) : 0;
    push_calls();
    last = closing_;
    while (!queue_.empty() && !is_flight_over()) {
      const bool was_long = queue_.size() > kLongestQueue / 2;
      queue_.read_batch(lock, [&](std::list<Item>& batch) { write_batch(batch); });
      if (was_long && queue_.size() <= kLongestQueue / 2) progress_.notify_all();
      if (wanted_flushed_ > flushed_ && written_ >= wanted_flushed_) break;
    }
    last = (last && queue_.empty()) || is_flight_over();
    lock.unlock();
    run_guarded([&] {
      if (callbacks_.is_triggered && callbacks_.is_triggered()) callbacks_.is_triggered = nullptr;
      if (flight_ && snapshots_stopped_) flight_->note_snapshots_stopped();
      if (rolling_log_ && snapshots_stopped_) rolling_log_->give_up();
    });
    write_count(last);
    // Those who wait for a launch that was caught go on only once the capture is sealed.
    if (!is_flight_over()) flush();
    lock.lock();
  }
  closing_ = true;
  queue_.clear();
  const std::optional<FailureEvent> failure = failure_;
  lock.unlock();
  if (failure && !is_flight_over()) run_guarded([&] { flight_->raise(*failure); });
  if (failure || is_flight_over()) {
    snapshots_stopped_ = true;
    seal();
    callbacks_.ended_early();
  }
  lock.lock();
  running_ = false;
  progress_.notify_all();
}

}  // namespace reprise::interpose
