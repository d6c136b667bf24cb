// CUDA arrays have no address, so recording and replay both keep a linear copy of each: its levels in turn, each
// without padding.
#pragma once

#include <optional>
#include <vector>

#include "driver/support.hpp"

namespace reprise {

// 0 for a format that is not known.
std::size_t element_size(const CUDA_ARRAY3D_DESCRIPTOR& shape);

class ArrayLevels {
 public:
  ArrayLevels(Device& device, CUarray array);
  ArrayLevels(Device& device, CUmipmappedArray array);

  std::size_t count() const { return levels_.size(); }
  CUarray handle(std::size_t level) const { return levels_.at(level).handle; }
  const CUDA_ARRAY3D_DESCRIPTOR& shape() const { return levels_.at(0).shape; }
  // Nothing for an array that cannot be copied whole: compressed and video formats, and those that may lack memory.
  std::optional<std::uint64_t> linear_size() const;

  enum class Direction { to_linear, from_linear };
  void copy(Direction direction, CUdeviceptr linear, CUstream stream) const;

 private:
  struct Level {
    CUarray handle;
    CUDA_ARRAY3D_DESCRIPTOR shape;
  };
  void add(CUarray level);

  Device& device_;
  std::vector<Level> levels_;
};

}  // namespace reprise
