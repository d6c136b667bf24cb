#include "record/stream_order.hpp"

#include <numeric>

namespace reprise::interpose {

StreamOrder::StreamOrder(Device& device, snapshot::Ring& ring)
    : device_{device}, ring_{ring}, words_{device, kWords * sizeof(std::uint32_t)}, free_words_(kWords) {
  std::iota(free_words_.begin(), free_words_.end(), 0);
}

void StreamOrder::before_work(const Stream& stream) {
  if (stream.id == last_snapshot_stream_ || ring_.finished() == last_snapshot_) return;
  Lane& lane = lanes_[stream.id];
  if (lane.follows_snapshot == last_snapshot_) return;
  last_held_snapshot_ = std::max(last_held_snapshot_.load(), last_snapshot_);
  check(device_,
        device_.cuStreamWaitValue32_v2(stream.handle, ring_.passed_word(), last_snapshot_, CU_STREAM_WAIT_VALUE_GEQ),
        "order the program's streams");
  lane.follows_snapshot = last_snapshot_;
}

void StreamOrder::after_work(const Stream& stream) {
  Lane& lane = lanes_[stream.id];
  lane.handle = stream.handle;
  lane.unmarked = true;
  if (stream.is_per_thread()) mark(lane);
}

void StreamOrder::mark(Lane& lane) {
  if (!lane.unmarked) return;
  if (!lane.word) {
    if (free_words_.empty()) drop_finished_lanes();
    if (free_words_.empty()) fail("more than {} streams have work in flight, which is the limit", kWords);
    lane.word = free_words_.back();
    free_words_.pop_back();
  }
  check(device_,
        device_.cuStreamWriteValue32_v2(lane.handle, words_.on_device(&word(*lane.word)), ++marks_[*lane.word], 0),
        "order the program's streams");
  lane.unmarked = lane.awaited = false;
}

bool StreamOrder::is_finished(const Lane& lane) const {
  return !lane.unmarked && (!lane.word || std::atomic_ref{word(*lane.word)}.load() == marks_[*lane.word]);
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
  drop_finished_lanes();
  before_work(stream);
  for (auto& [id, lane] : lanes_) {
    if (id != stream.id) mark(lane);
    if (id != stream.id && lane.word && !lane.awaited) {
      last_held_snapshot_ = first;
      check(device_,
            device_.cuStreamWaitValue32_v2(stream.handle, words_.on_device(&word(*lane.word)), marks_[*lane.word],
                                           CU_STREAM_WAIT_VALUE_GEQ),
            "order the program's streams");
    }
    // Whatever follows these snapshots also follows this lane's work.
    lane.unmarked = false;
    lane.awaited = true;
  }
}

void StreamOrder::after_snapshots(const Stream& stream, std::uint32_t last) {
  last_snapshot_ = last;
  last_snapshot_stream_ = stream.id;
}

void StreamOrder::settle(const std::optional<Stream>& stream) {
  if (!stream) {
    for (auto& [id, lane] : lanes_) mark(lane);
  } else if (const auto lane = lanes_.find(stream->id); lane != lanes_.end()) {
    mark(lane->second);
  }
}

void StreamOrder::release(std::uint32_t last_snapshot) {
  ring_.pass(last_snapshot);
  for (std::uint32_t index = 0; index < kWords; ++index) std::atomic_ref{word(index)}.store(marks_[index]);
}

}  // namespace reprise::interpose
