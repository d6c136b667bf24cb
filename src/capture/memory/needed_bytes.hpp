#pragma once

#include <boost/icl/interval_set.hpp>

#include "capture/memory/launch_memory.hpp"

namespace reprise::capture {

// Of the memory that holds blocks, what a launch is known to use: its tensors, those that they point to, and whatever
// it changed. A chunk may hold a hundred other tensors, which have no place in a file that is meant for sending.
class NeededBytes {
 public:
  NeededBytes(const LaunchMemory& scene, const Excerpt& excerpt);

  // By address.
  const std::map<std::uint64_t, const Block*>& blocks() const { return blocks_; }
  // Whether some of the chunk is to be left out.
  bool cuts(std::uint32_t allocation, std::uint32_t chunk) const;
  // Fills that with zeros.
  void cut(std::uint32_t allocation, std::uint32_t chunk, Bytes& bytes) const;

 private:
  using Range = boost::icl::right_open_interval<std::uint64_t>;

  Range range_of(std::uint32_t allocation, std::uint32_t chunk) const;
  void need(std::uint64_t address);
  void need_changes(const ChunkChange& change);
  void follow_pointers(const Block& block, const Excerpt& excerpt);

  const LaunchMemory& scene_;
  std::map<std::uint64_t, const Block*> blocks_;
  std::vector<const Block*> unread_;
  boost::icl::interval_set<std::uint64_t, std::less, Range> needed_;
};

}  // namespace reprise::capture
