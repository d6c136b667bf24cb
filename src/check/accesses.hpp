#pragma once

#include "base/byte_set.hpp"
#include "results/check_result.hpp"

namespace reprise::checking {

using results::Work;

// What a launch or a copy did to global memory.
struct Accesses {
  ByteSet reads{};
  ByteSet writes{};
  ByteSet atomics{};  // these are in the other two as well
  REPRISE_FIELDS(reads, writes, atomics)
  bool operator==(const Accesses&) const = default;

  ByteSet all() const { return reads | writes; }
};

// Pageable memory, and any other that the log does not track, is left out.
Accesses accesses_of(const capture::Call& copy, const capture::MemoryState& memory);
// Where the copy puts those bytes of its source.
ByteSet carried_by(const capture::Call& copy, const ByteSet& source);

Work work_of(std::uint32_t process, const capture::LaunchMemory& scene);
Work work_of(std::uint32_t process, const capture::Labels& labels, const capture::Call& call);

}  // namespace reprise::checking
