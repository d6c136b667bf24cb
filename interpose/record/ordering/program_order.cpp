#include "record/ordering/program_order.hpp"

namespace reprise::interpose {
namespace {

// Past these, everything is forgotten. At worst, work that the program had ordered is then reported as concurrent.
constexpr std::size_t kMostStreams = 256;
constexpr std::size_t kMostEvents = 1 << 14;

template <class Clock>
void merge(Clock& into, const Clock& from) {
  for (const auto& [stream, time] : from) into[stream] = std::max(into[stream], time);
}

}  // namespace

ProgramOrder::Clock& ProgramOrder::clock_of(const Stream& stream) {
  ++now_;
  auto line = lines_.find(stream.key());
  if (line == lines_.end()) {
    if (lines_.size() == kMostStreams) {
      lines_.clear();
      ahead_of_legacy_.clear();
      events_.clear();
      awaited_by_all_.clear();
    }
    unsigned flags = CU_STREAM_NON_BLOCKING;
    if (stream.handle != CU_STREAM_LEGACY) device_.cuStreamGetFlags(stream.handle, &flags);
    line = lines_.emplace(stream.key(), Line{{}, (flags & CU_STREAM_NON_BLOCKING) == 0, stream.context->handle}).first;
  }
  Clock& clock = line->second.clock;
  for (const auto& [scope, awaited] : awaited_by_all_)
    if (scope == stream.scope || scope == stream.context->handle) merge(clock, awaited);
  if (stream.handle == CU_STREAM_LEGACY) {
    std::erase_if(ahead_of_legacy_, [&](const Stream::Key& other) {
      if (other.first == stream.scope) merge(clock, lines_[other].clock);
      return other.first == stream.scope;
    });
  } else if (line->second.blocking) {
    if (const auto legacy = lines_.find({stream.scope, 0}); legacy != lines_.end()) merge(clock, legacy->second.clock);
    ahead_of_legacy_.insert(stream.key());
  }
  return clock;
}

ProgramOrder::Point ProgramOrder::advance(const Stream& stream) {
  const std::lock_guard lock{mutex_};
  Clock& clock = clock_of(stream);
  return {stream.key(), clock[stream.key()] = now_};
}

void ProgramOrder::record(const Stream& stream, CUevent event) {
  const std::lock_guard lock{mutex_};
  if (events_.size() == kMostEvents) events_.clear();
  const Clock& clock = clock_of(stream);
  events_[event] = clock;
}

void ProgramOrder::await(const Stream& stream, CUevent event) {
  const std::lock_guard lock{mutex_};
  Clock& clock = clock_of(stream);
  if (const auto found = events_.find(event); found != events_.end()) merge(clock, found->second);
}

void ProgramOrder::record_all(CUcontext scope, CUevent event) {
  const std::lock_guard lock{mutex_};
  ++now_;
  if (events_.size() == kMostEvents) events_.clear();
  Clock& all = events_[event] = awaited_by_all_[scope];
  for (const auto& [key, line] : lines_)
    if (key.first == scope || line.context == scope) merge(all, line.clock);
}

void ProgramOrder::await_all(CUcontext scope, CUevent event) {
  const std::lock_guard lock{mutex_};
  ++now_;
  if (const auto found = events_.find(event); found != events_.end()) merge(awaited_by_all_[scope], found->second);
}

bool ProgramOrder::follows(const Stream& stream, Point point) {
  const std::lock_guard lock{mutex_};
  const Clock& clock = clock_of(stream);
  const auto known = clock.find(point.stream);
  return known != clock.end() && known->second >= point.time;
}

}  // namespace reprise::interpose
