#include "check/races.hpp"

#include <ranges>

namespace reprise::checking {
namespace {

std::size_t steps_of(const Accesses& accesses) {
  return accesses.reads.steps().size() + accesses.writes.steps().size();
}

Hash contents_of(const Work& work, const Accesses& accesses) {
  Bytes parts = copy_of(object_bytes(work.origin.site.id));
  append(parts, object_bytes(hash_bytes(bytes_of(work.symbol))));
  for (const ByteSet* set : {&accesses.reads, &accesses.writes, &accesses.atomics})
    append(parts, object_bytes(hash_bytes(std::as_bytes(std::span{set->steps()}))));
  return hash_bytes(parts);
}

std::optional<RaceFinder::Race> race_with(const RaceFinder::Earlier& earlier, const Accesses& later) {
  const Accesses& first = earlier.accesses;
  const ByteSet atomics = first.atomics & later.atomics;
  const ByteSet both_write = first.writes & later.writes;
  ByteSet later_reads = (first.writes & later.reads) - both_write;
  ByteSet earlier_reads = (first.reads & later.writes) - both_write;
  if (both_write == atomics && later_reads.empty() && earlier_reads.empty()) return std::nullopt;
  return {{earlier.work, both_write - atomics, std::move(later_reads), std::move(earlier_reads), !atomics.empty()}};
}

}  // namespace

void RaceFinder::Lane::erase(std::list<Earlier>::iterator one) {
  steps -= std::min(steps, steps_of(one->accesses));
  by_contents.erase(one->contents);
  work.erase(one);
}

// Whatever does not follow the older of two equal ones does not follow the newer either.
void RaceFinder::keep(Lane& lane, Earlier work) {
  constexpr std::size_t kMostWork = 16384;
  constexpr std::size_t kMostSteps = 32 << 20;
  if (const auto same = lane.by_contents.find(work.contents); same != lane.by_contents.end()) lane.erase(same->second);
  lane.steps += steps_of(work.accesses);
  const auto kept = lane.work.insert(lane.work.end(), std::move(work));
  lane.by_contents.emplace(kept->contents, kept);
  while (lane.work.size() > kMostWork || (lane.steps > kMostSteps && lane.work.size() > 1)) {
    lane.last_dropped = lane.work.front().number;
    lane.erase(lane.work.begin());
  }
}

void RaceFinder::add_call(const capture::Call& call) {
  order_.add_call(call);
  const auto is = [&](std::string_view start) { return call.name.starts_with(start); };
  // A stream that waits for a value may be waiting for the host to fill a buffer.
  if (call.result == 0 && call.stream &&
      (is("cuLaunchHostFunc") || is("cuStreamAddCallback") || is("cuStreamWaitValue"))) {
    host_functions_[*call.stream] = added_++;
    order_.add_work(*call.stream);
  }
}

bool RaceFinder::may_be_writing(const ByteSet& bytes) const {
  const auto writes = [&](const Earlier& one) {
    return !order_.has_ended(one.number) && one.accesses.writes.overlaps(bytes);
  };
  return std::ranges::any_of(host_functions_, [&](const auto& last) { return !order_.has_ended(last.second); }) ||
         std::ranges::any_of(lanes_, [&](const auto& lane) { return std::ranges::any_of(lane.second.work, writes); });
}

std::vector<RaceFinder::Race> RaceFinder::add(const Work& work, const Accesses& accesses, Overlap overlap) {
  const std::uint32_t number = added_++;
  order_.add_work(work.stream, work.graph);
  std::vector<Race> races;
  for (auto& [key, lane] : lanes_) {
    while (!lane.work.empty() && order_.has_ended(lane.work.front().number)) lane.erase(lane.work.begin());
    has_missed_some_ |= lane.last_dropped && !order_.precedes(*lane.last_dropped, number);
    for (const Earlier& earlier : std::views::reverse(lane.work)) {
      if (order_.precedes(earlier.number, number)) break;
      if (auto race = race_with(earlier, accesses)) races.push_back(std::move(*race));
    }
  }
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.work.empty(); });
  keep(lanes_[lane_of(work)], {work, accesses, overlap, number, contents_of(work, accesses)});
  return races;
}

void RaceFinder::forget(const ByteSet& bytes) {
  for (auto& [key, lane] : lanes_)
    for (Earlier& earlier : lane.work)
      for (ByteSet* set : {&earlier.accesses.reads, &earlier.accesses.writes, &earlier.accesses.atomics}) *set -= bytes;
}

std::vector<const RaceFinder::Earlier*> RaceFinder::still_running_at(const Work& work) const {
  std::vector<const Earlier*> running;
  const auto lane = lanes_.find(lane_of(work));
  if (lane == lanes_.end()) return running;
  for (const Earlier& earlier : std::views::reverse(lane->second.work)) {
    if (order_.has_ended(earlier.number) || !earlier.overlap.with_next) break;
    running.push_back(&earlier);
    if (!earlier.overlap.passes_through) break;
  }
  return running;
}

bool RaceFinder::has_work_before(std::uint64_t launch) const {
  return std::ranges::any_of(lanes_, [&](const auto& entry) {
    const Earlier& oldest = entry.second.work.front();
    return oldest.work.launch < launch && !order_.has_ended(oldest.number);
  });
}

}  // namespace reprise::checking
