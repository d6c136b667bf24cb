#include "analysis/logged_order.hpp"

#include <algorithm>

namespace reprise::analysis {
namespace {

// Further streams share slots, which keeps clocks short. Work in one slot counts as ordered.
constexpr std::uint32_t kMostSlots = 256;
constexpr std::uint32_t kLegacyStream = 0;
constexpr std::uint32_t kNonBlockingFlag = 1;

void merge_clock(std::vector<std::uint32_t>& into, const std::vector<std::uint32_t>& from) {
  into.resize(std::max(into.size(), from.size()));
  for (std::size_t slot = 0; slot < from.size(); ++slot) into[slot] = std::max(into[slot], from[slot]);
}

std::uint32_t time_in(const std::vector<std::uint32_t>& clock, std::size_t slot) {
  return slot < clock.size() ? clock[slot] : 0;
}

}  // namespace

LoggedOrder::Line& LoggedOrder::enter(std::uint32_t stream) {
  Line& line = lines_[stream];
  merge_clock(line.clock, host_);
  if (stream == kLegacyStream) {
    merge_clock(line.clock, blocking_);
  } else if (const auto legacy = lines_.find(kLegacyStream); line.is_blocking && legacy != lines_.end()) {
    merge_clock(line.clock, legacy->second.clock);
  }
  return line;
}

void LoggedOrder::leave(const Line& line) {
  if (line.is_blocking) merge_clock(blocking_, line.clock);
  merge_clock(everything_, line.clock);
}

void LoggedOrder::wait_for(std::uint32_t stream) { merge_clock(host_, enter(stream).clock); }

void LoggedOrder::add_call(const capture::Call& call) {
  const auto is = [&](std::string_view start) { return call.name.starts_with(start); };
  if (call.result != 0) return;
  has_polled_ |= is("cuStreamQuery") || is("cuEventQuery");
  if (call.flags && call.stream) {
    lines_[*call.stream].is_blocking = (*call.flags & kNonBlockingFlag) == 0;
  } else if (is("cuCtxSynchronize") || call.name == "cuMemFree_v2" || is("cuMemFreeHost")) {
    host_ = everything_;
  } else if (call.stream && (is("cuStreamSynchronize") || is("cuStreamQuery"))) {
    wait_for(*call.stream);
  } else if (call.stream && (is("cuStreamWaitValue") || is("cuStreamBatchMemOp") || is("cuWaitExternalSemaphores"))) {
    // The log does not say what ends such a wait, so any earlier work may.
    Line& line = enter(*call.stream);
    merge_clock(line.clock, everything_);
    leave(line);
  } else if (!call.event) {
    return;
  } else if (is("cuEventDestroy")) {
    events_.erase(*call.event);
  } else if (call.name.find("Record") != std::string::npos) {
    events_[*call.event] = call.stream ? enter(*call.stream).clock : everything_;
  } else if (is("cuStreamWaitEvent") && call.stream) {
    Line& line = enter(*call.stream);
    merge_clock(line.clock, events_[*call.event]);
    leave(line);
  } else if (!is("cuEventCreate")) {
    // The host waits for it, or all the streams of a context do.
    merge_clock(host_, events_[*call.event]);
  }
}

void LoggedOrder::add_work(std::uint32_t stream, const std::optional<capture::GraphPlace>& place) {
  const auto number = static_cast<std::uint32_t>(points_.size());
  Line& line = enter(stream);
  // The driver runs the launches of one graph in order, whatever their streams.
  Clock* const of_graph = place ? &graphs_[place->graph] : nullptr;
  if (of_graph != nullptr) merge_clock(line.clock, *of_graph);
  if (!line.slot) line.slot = slots_++ % kMostSlots;
  const std::uint32_t own = *line.slot;
  line.clock.resize(std::max<std::size_t>(line.clock.size(), own + 1));
  line.clock[own] = number + 1;
  if (of_graph != nullptr) *of_graph = line.clock;
  leave(line);
  for (std::size_t slot = 0; slot < line.clock.size(); ++slot) {
    if (slot == own || line.clock[slot] == time_in(clocks_[line.stored], slot)) continue;
    line.stored = clocks_.size();
    clocks_.push_back(line.clock);
  }
  points_.push_back({own, line.stored});
  if (place && place->branch) nodes_[number] = *place;
}

bool LoggedOrder::has_ended(std::uint32_t work) const { return time_in(host_, points_[work].slot) > work; }

bool LoggedOrder::has_too_many_streams() const { return slots_ > kMostSlots; }

bool LoggedOrder::precedes(std::uint32_t earlier, std::uint32_t later) const {
  if (earlier >= later) return false;
  if (const auto one = nodes_.find(earlier), other = nodes_.find(later); one != nodes_.end() && other != nodes_.end() &&
                                                                         one->second.graph == other->second.graph &&
                                                                         one->second.launch == other->second.launch) {
    const std::uint32_t branch = one->second.branch.value();
    return time_in(other->second.follows, branch) >= time_in(one->second.follows, branch);
  }
  const std::uint32_t slot = points_[earlier].slot;
  return slot == points_[later].slot || time_in(clocks_[points_[later].clock], slot) > earlier;
}

}  // namespace reprise::analysis
