#pragma once

#include "capture/read/cursor.hpp"

namespace reprise::diff {

enum class Comparison { equal, unknown, different };

// What some addresses held at a snapshot. It keeps only the chunks' hashes, and reads their bytes if it must.
class RangeContents {
 public:
  // The ranges count as one, in their order. Nothing, unless allocations hold them all.
  static std::optional<RangeContents> of(const capture::Cursor& cursor, std::span<const capture::AddressRange> ranges,
                                         bool after_launch = false);

  // An allocator may put the same bytes elsewhere in their chunks. Hashes alone then leave it unknown. Throws Damage.
  Comparison compare(const RangeContents& other) const;

 private:
  struct Piece {
    Hash hash;
    std::uint32_t chunk_size;
    std::uint32_t offset;
    std::uint32_t size;

    bool operator==(const Piece&) const = default;
  };

  explicit RangeContents(const capture::Process& process) : process_{&process} {}
  Bytes read(const Piece& piece) const;

  const capture::Process* process_;
  std::vector<Piece> pieces_;
};

}  // namespace reprise::diff
