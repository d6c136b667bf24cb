#pragma once

#include <vector>

#include "base/bytes.hpp"
#include "base/fields.hpp"

namespace reprise::capture {

// Part of the memory before a launch. An allocation that it does not list is gone, and so is every byte of a chunk that
// it does not list: that holds zeros.
struct KeptAllocation {
  std::uint32_t id = 0;
  std::vector<std::uint32_t> chunks{};
  REPRISE_FIELDS(id, chunks)
};
using Excerpt = std::vector<KeptAllocation>;

// What a launch leaves in a chunk.
struct ChunkResult {
  std::uint32_t allocation = 0;
  std::uint32_t chunk = 0;
  Bytes bytes;
  REPRISE_FIELDS(allocation, chunk, bytes)
};

}  // namespace reprise::capture
