#include "replay/gpu.hpp"

namespace reprise::replay {

Gpu::Gpu(Device& driver, CUdevice ordinal) : device{driver}, properties{gpu_properties(driver, ordinal)} {
  CUcontext context = nullptr;
  check(device.cuDevicePrimaryCtxRetain(&context, ordinal), "create a context");
  check(device.cuCtxSetCurrent(context), "create a context");
  stream = create_stream(device);
  side_stream = create_stream(device);
}

CUdeviceptr Gpu::allocate(std::size_t size) const {
  CUdeviceptr address = 0;
  check(device.cuMemAlloc_v2(&address, size), "allocate GPU memory");
  return address;
}

}  // namespace reprise::replay
