#pragma once

// Differences between two versions of memory, buffer by buffer.

#include <functional>
#include <map>

#include "capture/arguments.hpp"

namespace reprise::diff {

// The part of an allocation from one argument's pointer up to the next, or the part that lies below every pointer.
struct Buffer {
  const capture::Allocation* allocation = nullptr;
  const capture::ArgumentPointer* pointer = nullptr;

  std::pair<std::uint32_t, std::uint64_t> key() const { return {allocation->id, pointer ? pointer->value : 0}; }
};

// Calls visit(buffer, start, end) for each piece of a chunk, with offsets into the chunk.
void each_buffer(const std::vector<capture::ArgumentPointer>& pointers, const capture::Allocation& allocation,
                 std::uint32_t chunk, const std::function<void(const Buffer&, std::size_t, std::size_t)>& visit);

struct Difference {
  std::optional<std::uint32_t> argument;
  std::optional<std::uint64_t> argument_offset;  // of the first byte that differs, from the argument's pointer
  std::uint32_t allocation = 0;
  capture::MemoryKind kind = capture::MemoryKind::device;
  std::string name;
  std::uint64_t offset = 0;  // of that byte, from the start of the allocation
  std::uint64_t count = 0;
  // From that byte on. Both are empty when only hashes were compared; the figures then cover whole chunks.
  Bytes expected;
  Bytes actual;
  REPRISE_FIELDS(argument, argument_offset, allocation, kind, name, offset, count, expected, actual)
};

// Counts the bytes that differ. Chunks must be added in order.
class DifferenceTally {
 public:
  explicit DifferenceTally(const std::vector<capture::ArgumentPointer>& pointers) : pointers_{pointers} {}

  void add(const capture::Allocation& allocation, std::uint32_t chunk, ByteView expected, ByteView actual);
  void add_whole(const capture::Allocation& allocation, std::uint32_t chunk);

  std::vector<Difference> differences() const;

 private:
  Difference& entry(const Buffer& buffer, std::uint64_t first_offset);

  const std::vector<capture::ArgumentPointer>& pointers_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, Difference> by_buffer_;
};

// "allocation 3", "pinned allocation 3" or "variable weights"
std::string allocation_label(std::uint32_t id, capture::MemoryKind kind, const std::string& name);
inline std::string allocation_label(const capture::Allocation& allocation) {
  return allocation_label(allocation.id, allocation.kind, allocation.name);
}

}  // namespace reprise::diff
