#include "golden/route.hpp"

#include <deque>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/text.hpp"

namespace reprise::golden {
namespace {

using analysis::Buffer;
using analysis::LaunchBuffers;

std::optional<Buffer> buffer_around(const LaunchBuffers& buffers, std::uint64_t address) {
  const capture::Allocation* allocation = buffers.cursor().memory().holding(address);
  if (allocation == nullptr || !buffers.cursor().in_scope(*allocation)) return std::nullopt;
  return buffers.buffer_at(*allocation, address);
}

// The starts of the blocks of that size, and then of the allocations that begin with no block. The newest come first.
std::vector<std::uint64_t> starts_by_age(const capture::MemoryState& memory, std::uint64_t size) {
  std::map<std::pair<bool, std::uint64_t>, std::uint64_t, std::greater<>> found;
  for (const auto& [address, block] : memory.blocks())
    if (block.size == size) found[{true, block.id}] = address;
  for (const auto& [id, entry] : memory.entries())
    if (entry.allocation.size == size && memory.block_at(entry.allocation.address) == nullptr)
      found[{false, id}] = entry.allocation.address;
  std::vector<std::uint64_t> starts;
  starts.reserve(found.size());
  for (const auto& [age, start] : found) starts.push_back(start);
  return starts;
}

Route route_by_age(const LaunchBuffers& buffers, const Buffer& buffer) {
  const std::uint64_t size = buffer.block != nullptr ? buffer.block->size : buffer.allocation->size;
  const std::vector<std::uint64_t> starts = starts_by_age(buffers.cursor().memory(), size);
  return {.size = size, .newer = std::ranges::find(starts, buffer.start()) - starts.begin()};
}

Route route_of(const LaunchBuffers& buffers, const capture::ArgumentPointer& pointer) {
  return {pointer.argument, buffers.is_member(pointer) ? std::optional{pointer.offset} : std::nullopt};
}

// Breadth first, so that each route is the shortest.
std::map<Buffer::Key, Route> routes_by_pointers(const LaunchBuffers& buffers, const ByteSet& reads) {
  constexpr std::uint64_t kLargestTable = 16 << 20;
  std::map<Buffer::Key, Route> routes;
  std::deque<Buffer> unread;
  const auto reach = [&](const Buffer& buffer, Route route) {
    if (routes.emplace(buffer.key(), std::move(route)).second) unread.push_back(buffer);
  };
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    reach(buffers.buffer_of(pointer), route_of(buffers, pointer));
  for (const auto& [id, entry] : buffers.cursor().memory().entries())
    if (entry.allocation.module && entry.allocation.module == buffers.cursor().kernel().module)
      reach({&entry.allocation}, {.variable = stable_symbol(entry.allocation.name)});
  for (; !unread.empty(); unread.pop_front()) {
    const Buffer table = unread.front();
    const ByteSet read = reads & ByteSet::of_range(table.start(), std::min(kLargestTable, buffers.room_of(table)));
    if (read.empty()) continue;
    const Bytes held = buffers.read(table.start(), read.end() - table.start(), false);
    for (std::uint64_t at = round_up(table.start(), 8) - table.start(); at + 8 <= held.size(); at += 8) {
      const auto target = buffer_around(buffers, load<std::uint64_t>(held, at));
      if (!target || !read.contains(table.start() + at)) continue;
      Route route = routes.at(table.key());
      route.through.push_back(at);
      reach(*target, std::move(route));
    }
  }
  return routes;
}

std::optional<Buffer> start_of(const LaunchBuffers& buffers, const Route& route) {
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (pointer.argument == route.argument && pointer.offset == route.member.value_or(0))
      return buffers.buffer_of(pointer);
  const capture::MemoryState& memory = buffers.cursor().memory();
  if (!route.variable.empty())
    for (const auto& [id, entry] : memory.entries())
      if (entry.allocation.module == buffers.cursor().kernel().module &&
          stable_symbol(entry.allocation.name) == route.variable)
        return buffer_around(buffers, entry.allocation.address);
  if (!route.size || !route.newer) return std::nullopt;
  const std::vector<std::uint64_t> starts = starts_by_age(memory, *route.size);
  return *route.newer < starts.size() ? buffer_around(buffers, starts[*route.newer]) : std::nullopt;
}

}  // namespace

std::vector<Route> routes_to(const LaunchBuffers& buffers, const std::vector<Buffer>& wanted, const ByteSet& reads) {
  const bool are_given = std::ranges::all_of(wanted, [](const Buffer& one) { return one.pointer != nullptr; });
  const std::map<Buffer::Key, Route> known = routes_by_pointers(buffers, are_given ? ByteSet{} : reads);
  std::vector<Route> routes;
  routes.reserve(wanted.size());
  for (const Buffer& buffer : wanted) {
    const auto found = known.find(buffer.key());
    routes.push_back(found != known.end() ? found->second : route_by_age(buffers, buffer));
  }
  return routes;
}

std::optional<Buffer> follow(const LaunchBuffers& buffers, const Route& route) {
  std::optional<Buffer> buffer = start_of(buffers, route);
  for (const std::uint64_t offset : route.through) {
    if (!buffer || offset >= buffers.room_of(*buffer)) return std::nullopt;
    const Bytes word = buffers.read(buffer->start() + offset, sizeof(std::uint64_t), false);
    buffer = word.size() == sizeof(std::uint64_t) ? buffer_around(buffers, load<std::uint64_t>(word)) : std::nullopt;
  }
  return buffer;
}

std::string route_text(const Route& route) {
  if (route.size) return fmt::format("to a buffer of {} that no pointer leads to", counted(*route.size, "byte"));
  const std::string start =
      route.argument ? fmt::format("argument {}", *route.argument) : "the variable " + printable(route.variable);
  if (route.through.empty()) return (route.argument ? "through " : "to ") + start;
  return fmt::format("through the pointer at byte {} of {}", route.through[0], start);
}

}  // namespace reprise::golden
