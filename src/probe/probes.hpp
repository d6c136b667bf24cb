#pragma once

// Searching tensors for NaNs on the GPU.

#include <span>

#include "capture/format/tensors.hpp"
#include "snapshot/kernel_abi.hpp"

namespace reprise::probe {

using snapshot::Probe;

inline bool has_floats(const capture::Tensor& tensor) { return tensor.dtype && is_floating(*tensor.dtype); }

// They cover its elements. If those lie in thousands of separate runs, they also cover some of what lies between.
std::vector<Probe> probes_for(const capture::Tensor& floats);

struct NanCount {
  std::uint64_t nans = 0;
  std::uint64_t first = 0;  // the address of a byte of each
  std::uint64_t last = 0;
  std::uint32_t hash = 0;  // of all that was searched
  bool has_inf = false;
};
NanCount total_of(std::span<const Probe> finished);

}  // namespace reprise::probe
