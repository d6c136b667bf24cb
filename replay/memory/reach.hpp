#pragma once

// What a launch can reach, as far as the recording shows.

#include <set>

#include "base/byte_set.hpp"
#include "capture/read/cursor.hpp"

namespace reprise::replay {

using AllocationIds = std::set<std::uint32_t>;

// Those that its arguments, its module's variables and textures lead to, and those that it changed.
AllocationIds reached_directly(const capture::Cursor& cursor);
// What a kernel can read through it.
ByteSet bytes_of_texture(const capture::MemoryState& memory, const capture::Texture& texture);
// Adds those that aligned words of these bytes point into.
void follow_pointers(const capture::MemoryState& memory, ByteView bytes, AllocationIds& reached);
// Adds the other mappings of their reservations, and all that is joined to them by shared pages, since an access there
// would not fault.
void add_neighbours(const capture::MemoryState& memory, AllocationIds& reached);

}  // namespace reprise::replay
