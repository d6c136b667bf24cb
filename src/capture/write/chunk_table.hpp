#pragma once

#include <array>
#include <vector>

#include "capture/format/pack.hpp"

namespace reprise::capture {

// The chunks stored so far. Every writer waits while it grows, and the program's exit while it is sorted. So it grows a
// small part at a time, and keeps its entries nearly in order. Not thread-safe.
class ChunkTable {
 public:
  // Neither takes the zero hash.
  bool contains(Hash hash) const;
  // The first place of a hash is the one that is kept.
  void add(const ChunkPlace& place);

  std::vector<ChunkPlace> sorted() const;

 private:
  static constexpr unsigned kPartBits = 8;

  struct Part {
    std::vector<ChunkPlace> places = std::vector<ChunkPlace>(4);  // a power of two; free ones have the zero hash
    std::size_t used = 0;

    // Where the hash is, or belongs.
    std::size_t find(Hash hash) const;
  };

  static std::size_t part_of(Hash hash) { return hash.low >> (64 - kPartBits); }

  std::array<Part, 1 << kPartBits> parts_;
};

}  // namespace reprise::capture
