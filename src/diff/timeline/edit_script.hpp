#pragma once

// How two sequences of launches that have parted come together again.

#include <deque>

#include "capture/format/records.hpp"

namespace reprise::diff {

struct Entry {
  std::uint64_t number = 0;
  std::uint64_t ordinal = 0;  // among the launches that its process recorded
  const capture::Kernel* kernel = nullptr;
  std::uint32_t name = 0;    // equal for kernels of the same name, in either run
  std::uint32_t shape = 0;   // a hash of the grid and the block, and of `module`
  std::uint32_t module = 0;  // a hash of its module's path, if both runs have that module
  std::uint32_t build = 0;   // as `name`, but it also tells apart the builds of a kernel that both runs have
};

struct Window {
  std::vector<Entry> entries;
  std::uint64_t beyond = 0;  // how many more the run has
};

enum class Edit { pair, first_only, second_only };

// The edits up to the nearest place where a few launches in a row agree, or both runs end. If the windows hold no such
// place, there are none, or on the last try the best for their first entries.
std::deque<Edit> edits_to_next_match(const Window& first, const Window& second, bool is_last_try);

}  // namespace reprise::diff
