#include "capture/memory/arguments.hpp"

namespace reprise::capture {

ByteView argument_bytes(const Launch& launch, const Parameter& parameter) {
  const ByteView rest =
      ByteView{launch.arguments}.subspan(std::min<std::size_t>(parameter.offset, launch.arguments.size()));
  return rest.first(std::min<std::size_t>(parameter.size, rest.size()));
}

std::vector<ArgumentPointer> argument_pointers(const Kernel& kernel, const Launch& launch, const MemoryState& memory) {
  std::vector<ArgumentPointer> pointers;
  for (std::uint32_t argument = 0; argument < kernel.parameters.size(); ++argument) {
    each_possible_pointer(argument_bytes(launch, kernel.parameters[argument]),
                          [&](std::size_t offset, std::uint64_t value) {
                            if (const Allocation* allocation = memory.holding(value))
                              pointers.push_back({argument, static_cast<std::uint32_t>(offset), value, allocation});
                          });
  }
  return pointers;
}

const ArgumentPointer* owner_of(const std::vector<ArgumentPointer>& pointers, const Allocation& allocation,
                                std::uint64_t offset) {
  const ArgumentPointer* nearest = nullptr;
  for (const ArgumentPointer& pointer : pointers) {
    const bool can_reach = pointer.allocation->id == allocation.id ||
                           (allocation.reservation && allocation.reservation == pointer.allocation->reservation);
    if (!can_reach || pointer.value > allocation.address + offset) continue;
    if (nearest == nullptr || pointer.value > nearest->value) nearest = &pointer;
  }
  return nearest;
}

}  // namespace reprise::capture
