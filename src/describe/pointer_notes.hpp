#pragma once

#include "capture/memory/nearby_allocations.hpp"
#include "describe/differences.hpp"

namespace reprise::describe {

// What explains a fault: pointers that lead to no allocation, and memory that was freed where they point.
class PointerNotes {
 public:
  // It has nothing to say of a launch that finished, unless --on caught it.
  explicit PointerNotes(const capture::Cursor& cursor);

  Lines lines(std::uint32_t argument) const;
  // Only for an argument that is a pointer by itself, and only if that is bad.
  Lines sure_lines(std::uint32_t argument) const;
  Json json(std::uint32_t argument) const;

 private:
  struct Pointer {
    std::uint32_t argument;
    std::uint32_t at;
    std::uint64_t address;
    bool is_invalid;
    bool is_in_struct = false;
  };

  Lines freed_block_lines(std::uint64_t address) const;

  const capture::Cursor& cursor_;
  std::vector<Pointer> pointers_;
  std::vector<Pointer> unexplained_;  // words of structs that only look like addresses
  std::map<std::uint64_t, capture::FreedAllocation> freed_;
};

}  // namespace reprise::describe
