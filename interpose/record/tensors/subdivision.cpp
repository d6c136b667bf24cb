#include "record/tensors/subdivision.hpp"

namespace reprise::interpose {
namespace {

std::uint64_t end_of(const capture::Allocation& allocation) { return allocation.address + allocation.size; }

}  // namespace

void Subdivision::add(const capture::Allocation& allocation) {
  using enum capture::MemoryKind;
  bool can_divide = allocation.tracked && (allocation.kind == device || allocation.kind == mapped) && !has_given_up_;
  // Parts do not say which of them are the same memory.
  if (allocation.physical) {
    for (auto [alias, end] = mappings_.equal_range(*allocation.physical); alias != end; ++alias) {
      can_divide = false;
      if (auto other = segments_.extract(alias->second)) join(other.mapped());
    }
    mappings_.emplace(*allocation.physical, allocation.address);
  }
  if (can_divide) segments_[allocation.address] = {allocation};
}

void Subdivision::remove(const capture::Allocation& allocation) {
  if (allocation.physical)
    for (auto [mapping, end] = mappings_.equal_range(*allocation.physical); mapping != end;)
      mapping = mapping->second == allocation.address ? mappings_.erase(mapping) : std::next(mapping);
  const auto segment = segments_.find(allocation.address);
  if (segment == segments_.end() || segment->second.allocation.id != allocation.id) return;
  join(segment->second);
  segments_.erase(segment);
}

void Subdivision::note_gone(const capture::Allocation& allocation) {
  Replacement& replacement = replacements_[allocation.context];
  if (replacement.come.erase(allocation.id) == 0) replacement.gone.push_back(allocation);
}

void Subdivision::add_part(const capture::Allocation& like, std::uint64_t start, std::uint64_t end) {
  if (start >= end) return;
  const capture::Allocation part{next_id_++, like.context, like.kind, start, end - start};
  replacements_[part.context].come[part.id] = parts_[start] = part;
}

// What is left of the parts at its ends becomes new ones. The scanner is slow on one that does not start at a whole
// word, so the few bytes up to the next get their own.
void Subdivision::clear(std::uint64_t start, std::uint64_t end) {
  constexpr std::uint64_t kAlignment = 512;  // of PyTorch's blocks
  std::vector<capture::Allocation> old;
  for (auto next = parts_.lower_bound(end); next != parts_.begin() && end_of(std::prev(next)->second) > start;
       next = parts_.erase(std::prev(next)))
    old.push_back(std::prev(next)->second);
  for (const capture::Allocation& part : old) {
    note_gone(part);
    add_part(part, part.address, start);
    add_part(part, end, std::min(round_up(end, kAlignment), end_of(part)));
    add_part(part, round_up(end, kAlignment), end_of(part));
  }
}

void Subdivision::join(Segment& segment) {
  if (!std::exchange(segment.is_divided, false)) return;
  const capture::Allocation& whole = segment.allocation;
  clear(whole.address, end_of(whole));
  replacements_[whole.context].come[whole.id] = whole;
}

void Subdivision::cut_out(std::uint64_t address, std::uint64_t size) {
  if (const auto same = parts_.find(address); same != parts_.end() && same->second.size == size) return;
  if (parts_.size() >= most_parts_ || next_id_ > UINT32_MAX - most_parts_) {
    for (auto& [start, segment] : std::exchange(segments_, {})) join(segment);
    has_given_up_ = true;
  }
  // A block of an expandable segment runs through several mappings.
  const std::uint64_t end = address + size;
  auto first = segments_.upper_bound(address);
  if (first == segments_.begin() || !std::prev(first)->second.allocation.holds(address)) return;
  --first;
  const capture::Allocation& like = first->second.allocation;
  auto last = first;
  for (std::uint64_t covered = like.address; covered < end; covered = end_of(last++->second.allocation))
    if (last == segments_.end() || last->first != covered || last->second.allocation.context != like.context) return;
  for (; first != last; ++first) {
    auto& [whole, is_divided] = first->second;
    if (std::exchange(is_divided, true)) continue;
    note_gone(whole);
    add_part(whole, whole.address, end_of(whole));
  }
  clear(address, end);
  add_part(like, address, end);
}

std::vector<std::uint64_t> Subdivision::addresses_of_parts() const {
  std::vector<std::uint64_t> addresses;
  addresses.reserve(parts_.size());
  for (const auto& [address, part] : parts_) addresses.push_back(address);
  return addresses;
}

}  // namespace reprise::interpose
