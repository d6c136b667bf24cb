#include "replay/forward/dependencies.hpp"

#include <algorithm>
#include <ranges>

namespace reprise::replay {

Dependencies::Places Dependencies::sources_of(std::uint32_t allocation, std::uint64_t place) const {
  Places sources{{allocation, place}};
  const auto is_source = [&](std::uint32_t id) { return sources.contains(id); };
  for (const Operation& operation : std::views::reverse(operations_))
    if (operation.place <= place && std::ranges::any_of(operation.allocations, is_source))
      for (const std::uint32_t id : operation.allocations) sources.try_emplace(id, operation.place);
  return sources;
}

}  // namespace reprise::replay
