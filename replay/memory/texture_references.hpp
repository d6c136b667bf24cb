#pragma once

#include "capture/format/records.hpp"
#include "driver/arrays.hpp"
#include "replay/worker/gpu.hpp"

namespace reprise::replay {

CUDA_ARRAY3D_DESCRIPTOR array_descriptor(const capture::ArrayShape& recorded);

// A module's .texref, bound to a copy of its texels: where they lie need not be aligned as today's GPUs want.
class BoundReference {
 public:
  BoundReference(const Gpu& gpu, CUmodule module, const capture::TextureReference& recorded);

  // From restored memory.
  void fill(const Gpu& gpu) const;

 private:
  CUdeviceptr texels_;
  std::optional<ArrayLevels> array_;
  CUdeviceptr linear_ = 0;
  std::uint64_t linear_size_ = 0;
};

}  // namespace reprise::replay
