#include "snapshot/slot_allocator.hpp"

namespace reprise::snapshot {

std::optional<std::uint32_t> SlotAllocator::allocate(std::uint64_t count) {
  if (const auto fit = by_size_.lower_bound({count, 0}); fit != by_size_.end()) {
    const auto [size, first] = *fit;
    remove_hole(holes_.find(first));
    if (size > count) add_hole(static_cast<std::uint32_t>(first + count), static_cast<std::uint32_t>(size - count));
    return first;
  }
  if (count > capacity_ - end_) return std::nullopt;
  const std::uint32_t first = end_;
  end_ += static_cast<std::uint32_t>(count);
  return first;
}

void SlotAllocator::release(std::uint32_t first, std::uint32_t count) {
  if (const auto next = holes_.find(first + count); next != holes_.end()) {
    count += next->second;
    remove_hole(next);
  }
  if (auto previous = holes_.lower_bound(first); previous != holes_.begin()) {
    --previous;
    if (previous->first + previous->second == first) {
      first = previous->first;
      count += previous->second;
      remove_hole(previous);
    }
  }
  if (first + count == end_) {
    end_ = first;
  } else {
    add_hole(first, count);
  }
}

void SlotAllocator::add_hole(std::uint32_t first, std::uint32_t count) {
  holes_[first] = count;
  by_size_.emplace(count, first);
}

void SlotAllocator::remove_hole(Holes::iterator hole) {
  by_size_.erase({hole->second, hole->first});
  holes_.erase(hole);
}

}  // namespace reprise::snapshot
