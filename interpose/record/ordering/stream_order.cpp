#include "record/ordering/stream_order.hpp"

#include <numeric>

namespace reprise::interpose {
namespace {

constexpr std::string_view kAction = "order the program's streams";

}  // namespace

StreamOrder::StreamOrder(Device& device, const Context& context, snapshot::Ring& ring, ProgramOrder& program)
    : device_{device},
      context_{context},
      ring_{ring},
      program_{program},
      words_{device, kWords * sizeof(std::uint32_t)},
      free_words_(kWords) {
  std::iota(free_words_.begin(), free_words_.end(), 0);
}

void StreamOrder::await_last_snapshot(const Stream& stream) {
  check(device_,
        device_.cuStreamWaitValue32_v2(stream.handle, ring_.passed_word(), last_snapshot_, CU_STREAM_WAIT_VALUE_GEQ),
        kAction);
}

void StreamOrder::before_work(const Stream& stream) {
  if (stream.key() == last_snapshot_stream_ || ring_.finished() >= last_snapshot_) return;
  Lane& lane = lane_of(stream);
  if (lane.follows_snapshot == last_snapshot_) return;
  if (ring_.finished() < last_launch_snapshot_ && !program_.follows(stream, last_launch_at_))
    last_held_snapshot_ = std::max(last_held_snapshot_.load(), last_snapshot_);
  await_last_snapshot(stream);
  lane.follows_snapshot = last_snapshot_;
}

void StreamOrder::after_work(const Stream& stream) {
  Lane& lane = lane_of(stream);
  if (!program_.is_latest(lane.last_work)) lane.last_work = program_.advance(stream);
  lane.has_open_work = true;
  mark_unless_lasting(lane);
  working_since_ = 0;
  if (!lane.has_open_work || stream.scope != context_.handle) return;
  working_stream_ = stream.id;
  working_since_ = lane.last_work.time;
}

void StreamOrder::mark_unless_lasting(Lane& lane) {
  if (!lane.stream.has_lasting_handle() || lane.stream.context != &context_) mark(lane);
}

void StreamOrder::mark(Lane& lane) {
  working_since_ = 0;
  if (!is_open(lane)) return;
  if (!lane.word) {
    // Not by dropping lanes, which the caller may be walking.
    for (auto other = lanes_.begin(); free_words_.empty() && other != lanes_.end(); ++other) {
      if (!other->second.word || !is_finished(other->second)) continue;
      free_words_.push_back(*std::exchange(other->second.word, std::nullopt));
      other->second.due.reset();
    }
    if (free_words_.empty()) fail("more than {} streams have work in flight, which is the limit", kWords);
    lane.word = free_words_.back();
    free_words_.pop_back();
  }
  const std::uint32_t value = ++marks_[*lane.word];
  check(device_, device_.cuStreamWriteValue32_v2(lane.stream.handle, words_.on_device(&word(*lane.word)), value, 0),
        kAction);
  if (std::exchange(lane.has_open_work, false)) lane.due = value;
  lane.open_snapshot = 0;
}

// The program may have waited for the stream on the host, which only the driver knows.
void StreamOrder::look_at(Lane& lane) {
  working_since_ = 0;
  if (!is_open(lane) || device_.cuStreamQuery(lane.stream.handle) != CUDA_SUCCESS) return;
  lane.has_open_work = false;
  lane.open_snapshot = 0;
}

bool StreamOrder::is_finished(const Lane& lane) const {
  return !is_open(lane) && (!lane.word || std::atomic_ref{word(*lane.word)}.load() == marks_[*lane.word]);
}

// A word is used again only once its last write has landed, so its value never goes back.
void StreamOrder::drop_finished_lanes() {
  std::erase_if(lanes_, [&](const auto& entry) {
    const bool finished = is_finished(entry.second);
    if (finished && entry.second.word) free_words_.push_back(*entry.second.word);
    return finished;
  });
}

void StreamOrder::before_snapshots(const Stream& stream, std::uint32_t first) {
  working_since_ = 0;
  std::vector<std::pair<CUdeviceptr, std::uint32_t>> waits;
  {
    const ScopedContext scope{device_, context_.handle};
    for (auto& [key, lane] : lanes_)
      if (key != stream.key() && lane.has_open_work) look_at(lane);
    drop_finished_lanes();
    for (auto& [key, lane] : lanes_) {
      if (key != stream.key() && lane.has_open_work) mark(lane);
      // Whatever follows these snapshots also follows this lane's work.
      lane.has_open_work = false;
      const auto due = std::exchange(lane.due, std::nullopt);
      if (key == stream.key() || !due) continue;
      waits.emplace_back(words_.on_device(&word(*lane.word)), *due);
      if (!program_.follows(stream, lane.last_work)) last_held_snapshot_ = first;
    }
  }
  before_work(stream);
  for (const auto& [address, value] : waits)
    check(device_, device_.cuStreamWaitValue32_v2(stream.handle, address, value, CU_STREAM_WAIT_VALUE_GEQ), kAction);
}

void StreamOrder::after_snapshots(const Stream& stream, std::uint32_t last) {
  Lane& lane = lane_of(stream);
  lane.open_snapshot = last_snapshot_ = last_launch_snapshot_ = last;
  last_snapshot_stream_ = stream.key();
  last_launch_at_ = program_.advance(stream);
  mark_unless_lasting(lane);
}

void StreamOrder::before_audit(const Stream& stream) {
  if (stream.key() != last_snapshot_stream_ && ring_.finished() < last_snapshot_) await_last_snapshot(stream);
}

void StreamOrder::after_audit(const Stream& stream, std::uint32_t snapshot) {
  lane_of(stream).open_snapshot = last_snapshot_ = snapshot;
  last_snapshot_stream_ = stream.key();
}

void StreamOrder::settle(const Stream& stream) {
  if (const auto lane = lanes_.find(stream.key()); lane != lanes_.end() && lane->second.has_open_work)
    mark(lane->second);
}

void StreamOrder::close(const std::optional<Stream>& stream) {
  const ScopedContext scope{device_, context_.handle};
  if (!stream) {
    for (auto& [key, lane] : lanes_) mark(lane);
  } else if (const auto lane = lanes_.find(stream->key()); lane != lanes_.end()) {
    mark(lane->second);
  }
  if (lanes_.size() > kWords) drop_finished_lanes();
}

bool StreamOrder::is_idle() {
  const ScopedContext scope{device_, context_.handle};
  for (auto& [key, lane] : lanes_) look_at(lane);
  drop_finished_lanes();
  return lanes_.empty();
}

std::set<const Context*> StreamOrder::foreign_writers() const {
  std::set<const Context*> contexts;
  for (const auto& [key, lane] : lanes_)
    if (lane.stream.context != &context_ && lane.word && std::atomic_ref{word(*lane.word)}.load() != marks_[*lane.word])
      contexts.insert(lane.stream.context);
  return contexts;
}

// A word is put far ahead and never to its last mark, so that it still tells when the real write has landed.
void StreamOrder::release(std::uint32_t last_snapshot) {
  constexpr std::uint32_t kFarAhead = 1 << 30;
  ring_.pass(last_snapshot);
  for (std::uint32_t index = 0; index < kWords; ++index) {
    const std::atomic_ref place{word(index)};
    std::uint32_t value = place.load();
    if (const std::uint32_t mark = marks_[index]; value != mark) place.compare_exchange_strong(value, mark + kFarAhead);
  }
}

}  // namespace reprise::interpose
