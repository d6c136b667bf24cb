#include "diff/difference.hpp"

#include <fmt/core.h>

#include "image/kernel_name.hpp"

namespace reprise::diff {

void each_buffer(const std::vector<capture::ArgumentPointer>& pointers, const capture::Allocation& allocation,
                 std::uint32_t chunk, const std::function<void(const Buffer&, std::size_t, std::size_t)>& visit) {
  const std::uint64_t base = capture::chunk_offset(chunk);
  const std::uint64_t size = capture::chunk_size(allocation, chunk);
  for (std::uint64_t start = 0, end = 0; start < size; start = end) {
    end = size;
    for (const capture::ArgumentPointer& pointer : pointers)
      if (const std::uint64_t at = pointer.value - allocation.address - base; at > start && at < end) end = at;
    visit({&allocation, capture::owner_of(pointers, allocation, base + start)}, start, end);
  }
}

Difference& DifferenceTally::entry(const Buffer& buffer, std::uint64_t first_offset) {
  const auto [found, is_new] = by_buffer_.try_emplace(buffer.key());
  Difference& difference = found->second;
  if (!is_new) return difference;
  difference.allocation = buffer.allocation->id;
  difference.kind = buffer.allocation->kind;
  difference.name = buffer.allocation->name;
  difference.offset = first_offset;
  if (buffer.pointer != nullptr) {
    difference.argument = buffer.pointer->argument;
    difference.argument_offset = buffer.allocation->address + first_offset - buffer.pointer->value;
  }
  return difference;
}

void DifferenceTally::add(const capture::Allocation& allocation, std::uint32_t chunk, ByteView expected,
                          ByteView actual) {
  constexpr std::size_t kShown = 8;
  each_buffer(pointers_, allocation, chunk, [&](const Buffer& buffer, std::size_t start, std::size_t end) {
    while (start < end && expected[start] == actual[start]) ++start;
    if (start == end) return;
    Difference& difference = entry(buffer, capture::chunk_offset(chunk) + start);
    if (difference.count == 0) {
      difference.expected = copy_of(expected.subspan(start, std::min(kShown, end - start)));
      difference.actual = copy_of(actual.subspan(start, std::min(kShown, end - start)));
    }
    for (std::size_t i = start; i < end; ++i) difference.count += expected[i] != actual[i];
  });
}

void DifferenceTally::add_whole(const capture::Allocation& allocation, std::uint32_t chunk) {
  each_buffer(pointers_, allocation, chunk, [&](const Buffer& buffer, std::size_t start, std::size_t end) {
    entry(buffer, capture::chunk_offset(chunk) + start).count += end - start;
  });
}

std::vector<Difference> DifferenceTally::differences() const {
  std::vector<Difference> all;
  for (const auto& [key, difference] : by_buffer_) all.push_back(difference);
  return all;
}

std::string allocation_label(std::uint32_t id, capture::MemoryKind kind, const std::string& name) {
  if (!name.empty()) return "variable " + demangle(name);
  if (kind == capture::MemoryKind::device) return fmt::format("allocation {}", id);
  return fmt::format("{} allocation {}", name_of(kind), id);
}

}  // namespace reprise::diff
