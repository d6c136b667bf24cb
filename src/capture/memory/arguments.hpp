#pragma once

// What a launch's argument bytes point to.

#include <vector>

#include "capture/memory/memory_state.hpp"

namespace reprise::capture {

// Calls visit(offset, value) for every 8 bytes that could be a pointer. Any offset counts, since structs may be packed.
// A narrow range makes it several times faster, because the test then hardly ever passes.
template <class Visit>
void each_possible_pointer(ByteView arguments, const Visit& visit, AddressRange within = {0, kAddressLimit}) {
  constexpr std::uint64_t kLowestAddress = 1 << 16;
  const std::uint64_t start = std::max(within.start, kLowestAddress);
  const std::uint64_t size = std::max(within.end, start) - start;
  for (std::size_t offset = 0; offset + sizeof(std::uint64_t) <= arguments.size(); ++offset) {
    std::uint64_t value = 0;
    std::memcpy(&value, &arguments[offset], sizeof value);
    if (value - start < size) [[unlikely]]
      visit(offset, value);
  }
}

struct ArgumentPointer {
  std::uint32_t argument = 0;
  std::uint32_t offset = 0;  // within the argument, when that is a struct
  std::uint64_t value = 0;
  const Allocation* allocation = nullptr;
};

// The pointers in the arguments that lie in a live allocation.
std::vector<ArgumentPointer> argument_pointers(const Kernel& kernel, const Launch& launch, const MemoryState& memory);

// The one that a byte most likely belongs to: the nearest at or below it in the same allocation or reservation.
const ArgumentPointer* owner_of(const std::vector<ArgumentPointer>& pointers, const Allocation& allocation,
                                std::uint64_t offset);

// The bytes of one argument. Fewer than its size when the program passed a buffer without the trailing padding.
ByteView argument_bytes(const Launch& launch, const Parameter& parameter);

}  // namespace reprise::capture
