#pragma once

// What lies at and around an address, now and earlier.

#include "capture/read/cursor.hpp"

namespace reprise::capture {

struct Neighbours {
  const Allocation* below = nullptr;
  const Allocation* above = nullptr;
  std::uint64_t past_below = UINT64_MAX;  // bytes from its end
  std::uint64_t before_above = UINT64_MAX;
};

// Of an address that is in no allocation.
Neighbours neighbours_of(const MemoryState& memory, std::uint64_t address);

struct FreedAllocation {
  Allocation allocation;
  std::string call{};  // empty if none was logged, as when a module or a context went
  std::uint64_t next_launch = 0;
  std::optional<std::uint32_t> stack{};  // of the call
  std::optional<std::uint32_t> site{};
};

// For each of the addresses that has one: the last allocation that held it, and was freed before the cursor's launch.
std::map<std::uint64_t, FreedAllocation> last_freed_at(const Cursor& cursor,
                                                       const std::vector<std::uint64_t>& addresses);

struct BlockLife {
  Block block;
  std::optional<BlockFree> free{};  // none if it is live, or a graph's other block has taken its place
};

// The last few blocks that held the address before the cursor's launch, the latest first.
std::vector<BlockLife> blocks_that_held(const Cursor& cursor, std::uint64_t address);

// The words of an argument that look like pointers, and lead to no allocation. Each comes with its offset.
std::vector<std::pair<std::uint32_t, std::uint64_t>> invalid_pointers(const MemoryState& memory, ByteView argument);

// The arguments that are such a word by themselves, unless the signature says that they are no pointers.
std::vector<std::uint32_t> invalid_arguments(const Kernel& kernel, const Launch& launch, const MemoryState& memory);

struct InvalidPointer {
  std::uint32_t argument = 0;
  std::uint32_t at = 0;
  std::uint64_t address = 0;
  bool is_pointer = false;  // else it is part of a struct, or declared as a number
  // A struct's padding holds whatever was on the host's stack. Only a word that once led to GPU memory, or misses it
  // narrowly, is likely to be a pointer.
  bool is_likely = false;
};

// Of all the arguments of the cursor's launch.
std::vector<InvalidPointer> invalid_pointers(const Cursor& cursor);

}  // namespace reprise::capture
