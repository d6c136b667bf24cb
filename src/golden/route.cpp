#include "golden/route.hpp"

#include <ranges>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/text.hpp"

namespace reprise::golden {
namespace {

using analysis::Buffer;
using analysis::LaunchBuffers;

std::optional<Target> target_at(const LaunchBuffers& buffers, std::uint64_t address) {
  const capture::Allocation* allocation = buffers.cursor().memory().holding(address);
  if (allocation == nullptr || !buffers.cursor().in_scope(*allocation)) return std::nullopt;
  const Buffer buffer = buffers.buffer_at(*allocation, address);
  return Target{buffer, address - buffer.start()};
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

// Each by its offset from `table`. It takes the bytes that it has looked at out of `unread`.
std::map<std::uint64_t, std::uint64_t> pointers_at(const LaunchBuffers& buffers, std::uint64_t table, ByteSet& unread) {
  constexpr std::uint64_t kLargestTable = 16 << 20;
  constexpr std::uint64_t kWord = sizeof(std::uint64_t);
  const std::optional<Target> start = target_at(buffers, table);
  const std::uint64_t room = start ? buffers.room_of(start->buffer) : 0;
  if (!start || start->offset >= room) return {};
  const ByteSet read = unread & ByteSet::of_range(table, std::min(kLargestTable, room - start->offset));
  if (read.empty()) return {};
  unread -= read;
  const Bytes held = buffers.read(table, read.end() - table, false);
  std::map<std::uint64_t, std::uint64_t> pointers;
  for (std::uint64_t at = round_up(table, kWord) - table; at + kWord <= held.size(); at += kWord)
    if (const auto word = load<std::uint64_t>(held, at); target_at(buffers, word) && read.contains(table + at))
      pointers[at] = word;
  return pointers;
}

std::optional<std::uint64_t> start_of(const LaunchBuffers& buffers, const Route& route) {
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (pointer.argument == route.argument && pointer.offset == route.member.value_or(0)) return pointer.value;
  const capture::MemoryState& memory = buffers.cursor().memory();
  if (!route.variable.empty())
    for (const auto& [id, entry] : memory.entries())
      if (entry.allocation.module == buffers.cursor().kernel().module &&
          stable_symbol(entry.allocation.name) == route.variable)
        return entry.allocation.address;
  if (!route.size || !route.newer) return std::nullopt;
  const std::vector<std::uint64_t> starts = starts_by_age(memory, *route.size);
  return *route.newer < starts.size() ? std::optional{starts[*route.newer]} : std::nullopt;
}

}  // namespace

// Breadth first, so that each route is the shortest. A stored pointer belongs to the nearest table below it.
std::map<std::uint64_t, Route> routes_of(const LaunchBuffers& buffers, const ByteSet& reads) {
  std::map<std::uint64_t, Route> routes;
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    routes.emplace(pointer.value,
                   Route{pointer.argument, buffers.is_member(pointer) ? std::optional{pointer.offset} : std::nullopt});
  for (const auto& [id, entry] : buffers.cursor().memory().entries())
    if (entry.allocation.module && entry.allocation.module == buffers.cursor().kernel().module)
      routes.emplace(entry.allocation.address, Route{.variable = stable_symbol(entry.allocation.name)});
  ByteSet unread = reads;
  for (std::map<std::uint64_t, Route> tables = routes; !tables.empty() && !unread.empty();) {
    std::map<std::uint64_t, Route> next;
    for (const auto& [table, to_table] : std::views::reverse(tables)) {
      for (const auto& [offset, pointer] : pointers_at(buffers, table, unread)) {
        Route route = to_table;
        route.through.push_back(offset);
        if (!routes.contains(pointer) && (!next.contains(pointer) || route < next.at(pointer))) next[pointer] = route;
      }
    }
    routes.insert(next.begin(), next.end());
    tables = std::move(next);
  }
  return routes;
}

Route route_by_age(const LaunchBuffers& buffers, const Buffer& buffer) {
  const std::uint64_t size = buffer.block != nullptr ? buffer.block->size : buffer.allocation->size;
  const std::vector<std::uint64_t> starts = starts_by_age(buffers.cursor().memory(), size);
  return {.size = size, .newer = std::ranges::find(starts, buffer.start()) - starts.begin()};
}

std::optional<Target> follow(const LaunchBuffers& buffers, const Route& route) {
  std::optional<std::uint64_t> address = start_of(buffers, route);
  for (const std::uint64_t offset : route.through) {
    if (!address || !target_at(buffers, *address + offset)) return std::nullopt;
    const Bytes word = buffers.read(*address + offset, sizeof(std::uint64_t), false);
    address = word.size() == sizeof(std::uint64_t) ? std::optional{load<std::uint64_t>(word)} : std::nullopt;
  }
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (pointer.value == address) return Target{buffers.buffer_of(pointer)};
  return address ? target_at(buffers, *address) : std::nullopt;
}

std::string route_text(const Route& route) {
  if (route.size) return fmt::format("to a buffer of {} that no pointer leads to", counted(*route.size, "byte"));
  const std::string start =
      route.argument ? fmt::format("argument {}", *route.argument) : "the variable " + printable(route.variable);
  if (route.through.empty()) return (route.argument ? "through " : "to ") + start;
  return fmt::format("through the pointer at byte {} of {}", route.through[0], start);
}

}  // namespace reprise::golden
