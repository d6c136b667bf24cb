#include "replay/memory/guards.hpp"

namespace reprise::replay {

void Guards::spoil(capture::AddressRange range) {
  const auto open = [&](std::uint64_t start, std::uint64_t end) {
    std::uint64_t& known_end = open_[round_down(start, kPage)];
    known_end = std::max(known_end, round_up(end, kPage));
  };
  open(range.start, range.end);
  // A gap may be several guards in a row, and all of them go if its block does.
  auto at = taken_.lower_bound(range.start);
  for (; at != taken_.begin() && std::prev(at)->second.is_guard && std::prev(at)->second.end >= range.start; --at)
    range.start = std::prev(at)->first;
  while (at != taken_.end() && at->first <= range.end) {
    if (!at->second.is_guard) {
      ++at;
      continue;
    }
    open(at->first, at->second.end);
    range.end = std::max(range.end, at->second.end);
    scanner_.remove(at->first);
    at = taken_.erase(at);
  }
}

void Guards::make_way(capture::AddressRange allocation) {
  spoil(allocation);
  taken_[allocation.start] = {allocation.end, false};
}

void Guards::give_back(capture::AddressRange allocation) {
  spoil(allocation);
  taken_.erase(allocation.start);
}

void Guards::lay_in(std::uint64_t start, std::uint64_t end) {
  auto next = taken_.upper_bound(start);
  if (next != taken_.begin()) start = std::max(start, std::prev(next)->second.end);
  // Allocations come first where the scanner's table is short of room.
  while (start < end && taken_.size() < snapshot::Scanner::kMostAllocations / 2) {
    const std::uint64_t gap_end = next == taken_.end() ? end : std::min(end, next->first);
    // The scanner is slow on a range that does not start at a whole word.
    const std::uint64_t aligned = std::min(gap_end, round_up(start, sizeof(Hash)));
    for (const auto& [from, to] : {std::pair{start, aligned}, {aligned, gap_end}}) {
      if (from >= to) continue;
      scanner_.add(kId, from, to - from, false);
      taken_[from] = {to, true};
      gpu_.check(gpu_.device.cuMemsetD8Async(from, static_cast<unsigned char>(kPattern), to - from, gpu_.stream),
                 "fill the gaps between allocations");
    }
    start = next == taken_.end() ? end : next++->second.end;
  }
}

void Guards::lay() {
  for (const auto& [start, end] : std::exchange(open_, {}))
    space_.each_block(start, end - start,
                      [&](std::uint64_t block_start, std::uint64_t block_end) { lay_in(block_start, block_end); });
}

Bytes Guards::read(std::uint64_t address) const {
  Bytes bytes(std::min<std::uint64_t>(kChunkSize, std::prev(taken_.upper_bound(address))->second.end - address));
  gpu_.check(gpu_.device.cuMemcpyDtoH_v2(bytes.data(), address, bytes.size()), "read the gaps between allocations");
  return bytes;
}

}  // namespace reprise::replay
