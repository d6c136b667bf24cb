#pragma once

// Which of a launch's buffers is meant, in terms that hold in another run.

#include "analysis/buffers.hpp"
#include "base/byte_set.hpp"

namespace reprise::golden {

// It starts at an argument, at a variable, or at a tensor or allocation that is known only by its size and age.
struct Route {
  std::optional<std::uint32_t> argument{};
  std::optional<std::uint32_t> member{};  // where the pointer lies in an argument that is a struct
  std::string variable{};
  std::optional<std::uint64_t> size{};
  std::optional<std::uint64_t> newer{};  // how many of that size
  std::vector<std::uint64_t> through{};  // where each buffer on the way holds the pointer to the next
  REPRISE_FIELDS(argument, member, variable, size, newer, through)
  auto operator<=>(const Route&) const = default;  // NOLINT(modernize-use-nullptr)

  // The one that points to the buffer itself.
  std::optional<std::uint32_t> own_argument() const { return through.empty() ? argument : std::nullopt; }
};

// A route to each of those buffers. Only stored pointers among `reads` count.
std::vector<Route> routes_to(const analysis::LaunchBuffers& buffers, const std::vector<analysis::Buffer>& wanted,
                             const ByteSet& reads);
std::optional<analysis::Buffer> follow(const analysis::LaunchBuffers& buffers, const Route& route);
// "through argument 2"
std::string route_text(const Route& route);

}  // namespace reprise::golden
