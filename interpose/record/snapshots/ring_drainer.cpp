#include "record/snapshots/ring_drainer.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using snapshot::EntryKind;
using snapshot::RingEntry;

constexpr unsigned kMostWriters = 14;
constexpr std::uint64_t kMostInFlight =
    std::uint64_t{kMostWriters + 2} * capture::ChunkWriter::kLargestBatch * kChunkSize;

}  // namespace

RingDrainer::RingDrainer(std::shared_ptr<snapshot::Scanner> scanner, Callbacks callbacks)
    : scanner_{std::move(scanner)},
      ring_{scanner_->ring()},
      callbacks_{std::move(callbacks)},
      handed_out_{ring_.consumed()},
      retired_{ring_.consumed()},
      progress_(ring_.capacity()),
      ended_{ring_.finished()} {
  const unsigned writers =
      ring_.has_bytes() ? std::clamp(std::thread::hardware_concurrency() * 7 / 8, 1U, kMostWriters) : 0;
  try {
    threads_.push_back(start_quiet_thread("reprise-ring", [this] { follow_ring(); }));
    for (unsigned i = 0; i < writers; ++i)
      threads_.push_back(start_quiet_thread("reprise-store", [this] { store_chunks(); }));
  } catch (const std::system_error&) {
    stop();
    throw;
  }
}

void RingDrainer::wake() {
  const std::lock_guard lock{mutex_};
  queued_.notify_one();
}

std::string RingDrainer::skip_reason() {
  const std::lock_guard lock{mutex_};
  return skip_reason_;
}

void RingDrainer::close(std::string_view skip_reason) {
  const std::lock_guard lock{mutex_};
  if (last_counted_ == UINT32_MAX) skip_reason_ = skip_reason;
  last_counted_ = std::min(last_counted_.load(), ring_.finished());
  snapshot_ended_.notify_all();
}

void RingDrainer::stop() {
  close();
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    queued_.notify_one();
  }
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

bool RingDrainer::is_decided(std::uint32_t snapshot) const {
  return snapshot <= ring_.finished() || snapshot > last_counted_;
}

bool RingDrainer::is_ready(std::uint32_t snapshot) const { return snapshot <= ended_ || snapshot > last_counted_; }

std::optional<Snapshot> RingDrainer::take(std::uint32_t snapshot) {
  std::unique_lock lock{mutex_};
  snapshot_ended_.wait(lock, [&] { return is_ready(snapshot); });
  if (snapshot > last_counted_ || snapshots_.empty() || snapshots_.front().first != snapshot) return std::nullopt;
  Snapshot taken = std::move(snapshots_.front().second);
  snapshots_.pop_front();
  return taken;
}

// Passes newly published entries to the writers.
bool RingDrainer::hand_out() {
  std::vector<std::uint64_t> jobs;
  const std::uint64_t first = handed_out_;
  for (const RingEntry* entry = nullptr; (entry = ring_.entry(handed_out_)) != nullptr; ++handed_out_) {
    const bool has_bytes = ring_.has_bytes() && entry->kind <= EntryKind::revealed &&
                           !std::bit_cast<Hash>(entry->hash).is_zero() && !lost_;
    progress_[handed_out_ % ring_.capacity()] = has_bytes ? Progress::pending : Progress::stored;
    if (has_bytes) jobs.push_back(handed_out_);
  }
  if (!jobs.empty()) {
    const std::lock_guard lock{mutex_};
    jobs_.insert(jobs_.end(), jobs.begin(), jobs.end());
    jobs_added_.notify_all();
  }
  return handed_out_ != first;
}

// Gathers entries into snapshots, in order, and gives their places back to the GPU.
bool RingDrainer::retire() {
  std::uint64_t position = retired_;
  for (; position < handed_out_ && progress_[position % ring_.capacity()] != Progress::pending; ++position) {
    const RingEntry& entry = ring_.published(position);
    if (progress_[position % ring_.capacity()] == Progress::lost) lost_ = true;
    if (entry.kind <= EntryKind::audited)
      current_.chunks.push_back({entry.allocation, entry.address, std::bit_cast<Hash>(entry.hash),
                                 entry.kind != EntryKind::revealed, (entry.size & snapshot::kHoldsAddresses) != 0});
    if (entry.kind == EntryKind::reached) current_.reached.push_back(entry.allocation);
    if (entry.kind != EntryKind::end) continue;
    current_.overlaps = entry.size;
    const std::lock_guard lock{mutex_};
    ++ended_;
    // Each snapshot builds on the one before, so none counts after a loss.
    if (!lost_) snapshots_.emplace_back(ended_, std::move(current_));
    current_ = {};
    snapshot_ended_.notify_all();
  }
  ring_.consume_up_to(position);
  return retired_.exchange(position) != position;
}

void RingDrainer::follow_ring() {
  auto last_progress = Clock::now();
  for (;;) {
    const bool handed_out = hand_out();
    const bool moved = retire() || handed_out;
    const bool writing = retired_ != handed_out_;
    if (moved || writing) last_progress = Clock::now();
    if (moved) continue;

    const auto stalled = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - last_progress);
    if (stalled >= 1ms) callbacks_.watch(stalled);
    std::unique_lock lock{mutex_};
    if (stopping_ && !writing && ended_ >= last_counted_) break;
    if (ended_ >= scanner_->last_queued() && !writing && !ring_.abandoned()) {
      queued_.wait_for(lock, 100ms);
      last_progress = Clock::now();
    } else {
      // The GPU cannot wake a thread, so this polls, and less often the longer a kernel runs.
      lock.unlock();
      std::this_thread::sleep_for(stalled < 10ms ? 20us : 1000us);
    }
  }
  const std::lock_guard lock{mutex_};
  ring_done_ = true;
  jobs_added_.notify_all();
}

void RingDrainer::store_chunks() {
  std::unique_lock lock{mutex_};
  for (;;) {
    // Near the size limit, one writes at a time: a later chunk is of no use if it takes the room of an earlier one.
    jobs_added_.wait(lock, [&] {
      return ring_done_ || (!jobs_.empty() && (busy_writers_ == 0 || callbacks_.room() > kMostInFlight));
    });
    if (jobs_.empty()) return;
    // Large writes are quicker, but a short queue is shared out.
    const std::size_t count =
        std::clamp<std::size_t>(jobs_.size() / kMostWriters, 1, capture::ChunkWriter::kLargestBatch);
    const std::vector<std::uint64_t> positions{jobs_.begin(), jobs_.begin() + static_cast<std::ptrdiff_t>(count)};
    jobs_.erase(jobs_.begin(), jobs_.begin() + static_cast<std::ptrdiff_t>(count));
    // Compression must never be what the GPU waits for.
    const auto effort = jobs_.size() > ring_.capacity() / 4 ? capture::Effort::hurried : capture::Effort::normal;
    ++busy_writers_;
    lock.unlock();
    std::vector<capture::Chunk> chunks;
    chunks.reserve(count);
    for (const std::uint64_t position : positions)
      chunks.push_back({std::bit_cast<Hash>(ring_.published(position).hash), ring_.bytes(position)});
    const Progress outcome = callbacks_.store(std::move(chunks), effort) ? Progress::stored : Progress::lost;
    for (const std::uint64_t position : positions) progress_[position % ring_.capacity()] = outcome;
    lock.lock();
    --busy_writers_;
  }
}

}  // namespace reprise::interpose
