#include "replay/worker/gpu.hpp"

namespace reprise::replay {

CUdevice usable_gpu(Device& device, std::uint32_t number) {
  CUdevice gpu = 0;
  count_gpus(device, number);
  check(device, device.cuDeviceGet(&gpu, static_cast<int>(number)), "find a GPU");
  if (const auto reason = unsupported_reason(device, gpu_properties(device, gpu))) fail("{}", *reason);
  return gpu;
}

Gpu::Gpu(Device& driver, CUdevice gpu) : device{driver}, ordinal{gpu}, properties{gpu_properties(driver, gpu)} {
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
