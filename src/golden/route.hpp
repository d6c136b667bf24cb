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
  std::vector<std::uint64_t> through{};  // how far behind each pointer on the way the next one is stored
  REPRISE_FIELDS(argument, member, variable, size, newer, through)
  auto operator<=>(const Route&) const = default;  // NOLINT(modernize-use-nullptr)

  // The one that points to the buffer itself.
  std::optional<std::uint32_t> own_argument() const { return through.empty() ? argument : std::nullopt; }
};

// Where a route ends.
struct Target {
  analysis::Buffer buffer;
  std::uint64_t offset = 0;  // from the buffer's start
};

// By address: the arguments' pointers, the module's variables, and the stored pointers among `reads` that they lead to.
std::map<std::uint64_t, Route> routes_of(const analysis::LaunchBuffers& buffers, const ByteSet& reads);
// To its start, for a buffer that has no other.
Route route_by_age(const analysis::LaunchBuffers& buffers, const analysis::Buffer& buffer);
std::optional<Target> follow(const analysis::LaunchBuffers& buffers, const Route& route);
// "through argument 2"
std::string route_text(const Route& route);

}  // namespace reprise::golden
