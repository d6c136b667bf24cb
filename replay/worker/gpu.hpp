#pragma once

#include "driver/support.hpp"

namespace reprise::replay {

// Throws an Error unless there is such a GPU, and reprise can work with it.
CUdevice usable_gpu(Device& device, std::uint32_t number);

// The worker's context, current on its thread, with a stream for launches and one for competing work.
struct Gpu {
  Gpu(Device& driver, CUdevice gpu);

  void check(CUresult result, std::string_view action) const { reprise::check(device, result, action); }
  void synchronize(std::string_view action) const { check(device.cuStreamSynchronize(stream), action); }
  CUdeviceptr allocate(std::size_t size) const;
  // After a fault, nothing in this process works again.
  bool has_failed() const { return device.cuCtxSynchronize() != CUDA_SUCCESS; }

  Device& device;
  CUdevice ordinal;
  GpuProperties properties;
  CUstream stream = nullptr;
  CUstream side_stream = nullptr;
};

}  // namespace reprise::replay
