#include "record/flight/stream_progress.hpp"

namespace reprise::interpose {
namespace {

bool launches_block() {
  const char* setting = std::getenv("CUDA_LAUNCH_BLOCKING");
  return setting != nullptr && std::string_view{setting} != "0";
}

}  // namespace

StreamProgress::StreamProgress(Device& device, const Context& context)
    : device_{device},
      context_{context},
      idle_stream_{create_stream(device)},
      words_{device, kMostLanes * sizeof(std::uint32_t)},
      launches_block_{launches_block()} {}

void StreamProgress::Lane::drop_passed_pauses() {
  while (!pauses.empty() && LaunchMark{word, pauses.front()}.is_over()) pauses.pop_front();
}

// A lane goes on counting for its next stream, so the marks of the last one stay true.
StreamProgress::Lane* StreamProgress::take_lane(const Stream& stream) {
  const std::lock_guard lock{mutex_};
  auto found = by_stream_.find(stream.key());
  if (found == by_stream_.end()) {
    if (lanes_.size() < kMostLanes) {
      auto* word = reinterpret_cast<std::uint32_t*>(words_.host()) + lanes_.size();
      free_lanes_.push_back(&lanes_.emplace_back());
      free_lanes_.back()->word = word;
    }
    if (free_lanes_.empty()) {
      std::erase_if(by_stream_, [&](const auto& entry) {
        const bool is_unused = entry.second->users == 0 && entry.second->value() == entry.second->last_queued;
        if (is_unused) free_lanes_.push_back(entry.second);
        return is_unused;
      });
    }
    if (free_lanes_.empty()) return nullptr;
    found = by_stream_.emplace(stream.key(), free_lanes_.back()).first;
    free_lanes_.pop_back();
    note_other_work();
  }
  ++found->second->users;
  return found->second;
}

CUresult StreamProgress::write(const Stream& stream, const Lane& lane, std::uint32_t value) {
  return device_.cuStreamWriteValue32_v2(stream.handle, words_.on_device(lane.word), value, 0);
}

CUresult StreamProgress::run(const Stream& stream, bool is_apart, DriverCall& call, LaunchMark& mark,
                             const std::function<void()>& if_stuck) {
  Lane* lane = take_lane(stream);
  if (lane == nullptr) return call.run();
  may_ask_.store(true, std::memory_order_relaxed);
  const std::lock_guard turn{lane->turn};
  // A launch that blocks gives its own fault as its error, and only a start that was marked tells that from a refusal.
  const bool marks_start = last_lane_.exchange(is_apart ? nullptr : lane) != lane || is_apart || launches_block_;
  std::unique_lock lock{mutex_};
  lane->drop_passed_pauses();
  if (marks_start) lane->pauses.push_back(lane->last_queued++);
  mark.word = lane->word;
  mark.running = lane->last_queued++;
  lane->if_stuck = &if_stuck;
  lock.unlock();

  if (marks_start) write(stream, *lane, mark.running);
  const CUresult result = call.run();
  const bool marks_end = write(stream, *lane, mark.running + 1) == CUDA_SUCCESS;

  lock.lock();
  lane->if_stuck = nullptr;
  --lane->users;
  if (result != CUDA_SUCCESS && (marks_end || !marks_start)) mark.word = nullptr;
  if (!marks_end) {
    // The word will stay short of the end, which must not pass for a hang.
    lane->pauses.push_back(mark.running);
    note_other_work();
  }
  return result;
}

StreamProgress::Stall StreamProgress::measure(std::chrono::milliseconds elapsed) {
  Stall longest;
  const std::lock_guard lock{mutex_};
  for (Lane& lane : lanes_) {
    const LaunchMark now{lane.word, lane.value()};
    lane.drop_passed_pauses();
    const bool is_in_launch = now.running != lane.last_queued && now.is_running() &&
                              (lane.pauses.empty() || lane.pauses.front() != now.running);
    if (is_in_launch && now.is_same(lane.stall.mark)) {
      lane.stall.length += elapsed;
    } else {
      lane.stall = {is_in_launch ? now : LaunchMark{}};
    }
    if (lane.stall.length > longest.length) longest = lane.stall;
  }
  return longest;
}

bool StreamProgress::is_idle() {
  const std::lock_guard lock{mutex_};
  return std::ranges::all_of(lanes_, [](const Lane& lane) { return lane.value() == lane.last_queued; });
}

std::uint64_t StreamProgress::progress() {
  const std::lock_guard lock{mutex_};
  std::uint64_t sum = 0;
  for (const Lane& lane : lanes_) sum += lane.value();
  return sum;
}

void StreamProgress::interrupt() {
  const std::lock_guard lock{mutex_};
  for (const Lane& lane : lanes_)
    if (lane.if_stuck != nullptr) (*lane.if_stuck)();
}

CUresult StreamProgress::ask_driver() {
  const std::lock_guard lock{asking_mutex_};
  if (fault_ != CUDA_SUCCESS || !may_ask_) return fault_;
  const ScopedContext scope{device_, context_.handle};
  const CUresult status = device_.cuStreamQuery(idle_stream_);
  if (status != CUDA_ERROR_NOT_READY && status != CUDA_ERROR_DEINITIALIZED) fault_ = status;
  return fault_;
}

void StreamProgress::leave_alone() {
  const std::lock_guard lock{asking_mutex_};
  may_ask_ = false;
}

}  // namespace reprise::interpose
