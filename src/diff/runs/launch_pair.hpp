#pragma once

// A launch in each of two runs, and which memory of the one stands for which of the other.

#include "analysis/buffers.hpp"

namespace reprise::diff {

using namespace analysis;

// What earlier launches have shown.
struct Correspondence {
  // Threads may allocate in any order, so then equal ids mean nothing. Older captures show only their streams.
  bool has_several_streams = false;
  bool has_several_threads = false;
  bool sequences_differ = false;  // in their kernels or in their turns
  // Whether the next work to use the first run's allocation does not use the second's there.
  std::function<bool(std::uint32_t ours, std::uint32_t theirs)> is_left_behind;
  std::array<std::unordered_map<std::uint32_t, std::uint32_t>, 2> allocations;  // from each run to the other
};

class LaunchPair {
 public:
  LaunchPair(const LaunchBuffers& ours, const LaunchBuffers& theirs, Correspondence& known);

  const LaunchBuffers& first;
  const LaunchBuffers& second;

  const LaunchBuffers& other_than(const LaunchBuffers& side) const { return &side == &first ? second : first; }
  bool has_bytes() const { return first.has_bytes() && second.has_bytes(); }

  // In the other run, the allocation that plays the same part, and the pointer at the same place in the arguments.
  const capture::Allocation* counterpart(const LaunchBuffers& side, const capture::Allocation& allocation) const;
  const capture::ArgumentPointer* twin(const LaunchBuffers& side, const capture::ArgumentPointer& pointer) const;
  std::optional<Buffer> twin(const LaunchBuffers& side, const Buffer& buffer) const;

  // Pointers to the same place are equal, although the two runs may have put that place at different addresses.
  bool is_same_pointer(std::uint64_t ours, std::uint64_t theirs) const;
  // Gives the second run's aligned words the values of the first's, where both are the same pointer.
  void equate_pointers(ByteView ours, Bytes& theirs) const;

  // Whether memory that the launch is given or writes has other addresses.
  bool addresses_differ() const;
  // Whether the buffer seems to have been put elsewhere by an allocator that divides or reuses blocks.
  bool has_moved(const Buffer& buffer) const;
  // Whether the runs differ in a way that would make an allocator do that.
  bool may_move() const { return !same_layout_ || known_.has_several_threads || known_.sequences_differ; }

 private:
  void pair_parts();

  Correspondence& known_;
  bool same_layout_;
};

}  // namespace reprise::diff
