#pragma once

#include <boost/icl/interval_set.hpp>

#include "base/byte_set.hpp"
#include "capture/memory/launch_memory.hpp"

namespace reprise::capture {

// How the chunks of an excerpt are cleared of what the launch does not use.
struct Cutting {
  bool keeps_neighbours = false;                   // they are not
  const ByteSet* accessed = nullptr;               // all that it read or wrote, if that is known
  bool cuts_only_pools = false;                    // as it is anyway without `accessed`
  std::vector<std::uint32_t> written_by_others{};  // allocations whose changes are left out

  bool keeps(const ChunkChange& change) const { return std::ranges::count(written_by_others, change.allocation) == 0; }
};

// What a launch is known to use: its tensors, and what it accessed or else may have. A chunk may hold a hundred other
// tensors, which have no place in a file that is meant for sending.
class NeededBytes {
 public:
  NeededBytes(const LaunchMemory& scene, const Excerpt& excerpt, const Cutting& cutting);

  // By address.
  const std::map<std::uint64_t, const Block*>& blocks() const { return blocks_; }
  // Whether some of the chunk is to be left out.
  bool cuts(std::uint32_t allocation, std::uint32_t chunk) const;
  // Overwrites that. If the chunk `was_zeros` before the launch, it is not stored, so zeros stay.
  void cut(std::uint32_t allocation, std::uint32_t chunk, Bytes& bytes, bool was_zeros = false) const;

 private:
  using Range = boost::icl::right_open_interval<std::uint64_t>;

  Range range_of(std::uint32_t allocation, std::uint32_t chunk) const;
  void need(std::uint64_t address);
  void need_accessed(const ByteSet& accessed);
  void need_changes(const ChunkChange& change);
  void follow_pointers(const Block& block, const Excerpt& excerpt);

  const LaunchMemory& scene_;
  bool cuts_only_pools_;
  std::map<std::uint64_t, const Block*> blocks_;
  std::vector<const Block*> unread_;
  boost::icl::interval_set<std::uint64_t, std::less, Range> needed_;
};

}  // namespace reprise::capture
