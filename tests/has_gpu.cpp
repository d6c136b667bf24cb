// Prints the name of a GPU that reprise can use, or exits 1 and says why there is none.

#include "driver/cuda_device.hpp"
#include "driver/support.hpp"

int main() {
  try {
    const auto device = reprise::CudaDevice::open();
    const reprise::GpuProperties gpu = reprise::gpu_properties(*device, 0);
    const auto reason = reprise::unsupported_reason(*device, gpu);
    std::puts(reason.value_or(gpu.name).c_str());
    return reason ? 1 : 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
