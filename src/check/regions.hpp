#pragma once

// Memory in the program's own terms: a tensor's block where a framework told of one, and otherwise an allocation.

#include "analysis/tensors.hpp"
#include "base/byte_set.hpp"
#include "numeric/type_guess.hpp"

namespace reprise::checking {

struct Region {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::optional<analysis::KnownTensor> tensor{};
  std::string label{};  // if it has none
  // From the tensor, or from the kernel's parameter that points to it.
  std::optional<numeric::ElementType> type{};

  ByteSet bytes() const { return ByteSet::of_range(start, end - start); }
  // "f32[1100], allocated at model.py:20"
  std::string text() const;
  // "f32[1100] at [5], allocated at model.py:20"
  std::string text_at(std::uint64_t address) const;
  // "436 elements", or else "1744 bytes".
  std::string amount(std::uint64_t size) const;
  std::optional<analysis::TensorPlace> place_at(std::uint64_t address) const;
};

Region region_of(const capture::Labels& labels, const capture::Block& block);
Region region_of(const capture::Allocation& allocation);

// A graph's node sees the blocks that it was captured with. Between an allocation's blocks lies a region too.
std::optional<Region> region_at(const capture::LaunchMemory& scene, std::uint64_t address, bool is_for_launch = true);
// Those that have any of the bytes, in order.
std::vector<Region> regions_of(const capture::LaunchMemory& scene, const ByteSet& bytes);

}  // namespace reprise::checking
