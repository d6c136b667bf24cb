#pragma once

// The records that tell how a framework divides and reads its memory.

#include <optional>
#include <string>
#include <vector>

#include "numeric/element_type.hpp"

namespace reprise::capture {

using Extents = std::vector<std::uint64_t>;

struct Tensor {
  std::uint64_t address = 0;                    // of its first element
  std::optional<numeric::ElementType> dtype{};  // without it, the shape and the strides are not known either
  Extents shape{};
  Extents strides{};  // in elements
  REPRISE_FIELDS(address, dtype, shape, strides)
  bool operator==(const Tensor&) const = default;

  std::uint64_t elements() const;
  // In bytes, from its first element to the end of its last.
  std::uint64_t span() const;
  // Of the element that holds this byte, if any does.
  std::optional<Extents> index_at(std::uint64_t byte) const;
  // Of the element with that number in row-major order, in bytes.
  std::uint64_t offset_of(std::uint64_t element) const;
  bool is_row_major() const;
  // Whether all of the above are safe to ask.
  bool is_possible() const;
};

// What an allocator gave out for one tensor's storage. It takes the place of any block that it overlaps.
struct Block {
  static constexpr std::string_view kType = "block";
  std::uint64_t id = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // as requested
  std::uint64_t next_launch = 0;
  std::optional<std::uint32_t> stream{};
  std::optional<std::uint32_t> site{};
  std::optional<Tensor> tensor{};  // as the operator that allocated it returned it
  std::optional<bool> captured{};  // it was allocated during a stream capture, so its memory belongs to a graph
  REPRISE_FIELDS(id, address, size, next_launch, stream, site, tensor, captured)

  std::uint64_t end() const { return address + size; }
  bool holds(std::uint64_t pointer) const { return pointer - address < size; }
};

struct BlockFree {
  static constexpr std::string_view kType = "block_free";
  std::uint64_t address = 0;
  std::uint64_t next_launch = 0;
  std::optional<std::uint32_t> site{};
  REPRISE_FIELDS(address, next_launch, site)
};

// Of a parameter, a module's buffer or a Kokkos View. It holds for the block's whole life, since it may come late.
struct TensorName {
  static constexpr std::string_view kType = "tensor_name";
  std::uint64_t block = 0;
  std::string name;
  Tensor tensor;
  REPRISE_FIELDS(block, name, tensor)
};

}  // namespace reprise::capture
