#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace reprise::snapshot {

// Hands out runs of slots, best fit first, so that the slots in use stay low and a full scan visits few free ones.
class SlotAllocator {
 public:
  explicit SlotAllocator(std::uint32_t capacity) : capacity_{capacity} {}

  std::optional<std::uint32_t> allocate(std::uint64_t count);
  void release(std::uint32_t first, std::uint32_t count);
  std::uint32_t capacity() const { return capacity_; }
  // One past the highest slot in use.
  std::uint32_t end() const { return end_; }

 private:
  using Holes = std::map<std::uint32_t, std::uint32_t>;
  void add_hole(std::uint32_t first, std::uint32_t count);
  void remove_hole(Holes::iterator hole);

  std::uint32_t capacity_;
  std::uint32_t end_ = 0;
  Holes holes_;                                                // first slot -> count
  std::set<std::pair<std::uint64_t, std::uint32_t>> by_size_;  // count, first slot
};

}  // namespace reprise::snapshot
