#include "driver/support.hpp"

#include <sys/mman.h>

#include <array>

#include "base/quantity.hpp"

namespace reprise {
namespace {
constexpr int kOldestDriver = 12040;  // the first with cuFuncGetParamInfo
constexpr std::uint32_t kOldestArchitecture = 75;
}  // namespace

std::string error_name(Device& device, CUresult result) {
  const char* name = nullptr;
  if (device.cuGetErrorName(result, &name) == CUDA_SUCCESS) return name;
  return fmt::format("CUDA error {}", static_cast<int>(result));
}

void check(Device& device, CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS)
    throw DriverError{fmt::format("cannot {}: {}", action, error_name(device, result)), result};
}

CUstream create_stream(Device& device) {
  CUstream stream = nullptr;
  check(device, device.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return stream;
}

// In three dimensions, since the call for two may refuse a pitch that the driver did not choose.
CUresult queue_rows_copy(Device& device, Pitched to, Pitched from, std::uint64_t width, std::uint64_t height,
                         CUstream stream) {
  if (height == 1) return device.cuMemcpyAsync(to.address, from.address, width, stream);
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  std::tie(copy.dstDevice, copy.dstPitch, copy.dstHeight) = std::tuple{to.address, to.pitch, height};
  std::tie(copy.srcDevice, copy.srcPitch, copy.srcHeight) = std::tuple{from.address, from.pitch, height};
  std::tie(copy.WidthInBytes, copy.Height, copy.Depth) = std::tuple{width, height, 1};
  return device.cuMemcpy3DAsync_v2(&copy, stream);
}

int count_gpus(Device& device, std::uint32_t wanted) {
  int count = 0;
  check(device, device.cuDeviceGetCount(&count), "find a GPU");
  if (std::cmp_greater_equal(wanted, count))
    fail("there is no GPU {}: CUDA sees {}, numbered from 0; choose one with --device", wanted, count);
  return count;
}

std::uint32_t gpu_attribute(Device& device, CUdevice gpu, CUdevice_attribute which) {
  int value = 0;
  check(device, device.cuDeviceGetAttribute(&value, which, gpu), "read the GPU's properties");
  return static_cast<std::uint32_t>(value);
}

GpuProperties gpu_properties(Device& device, CUdevice gpu) {
  const auto attribute = [&](CUdevice_attribute which) { return gpu_attribute(device, gpu, which); };
  std::array<char, 256> name{};
  std::size_t memory = 0;
  check(device, device.cuDeviceGetName(name.data(), name.size() - 1, gpu), "read the GPU's name");
  check(device, device.cuDeviceTotalMem_v2(&memory, gpu), "read the GPU's memory size");
  // The clock is in kilohertz, with two transfers to a cycle.
  const std::uint64_t transfers_per_second = std::uint64_t{2000} * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  return {name.data(),
          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          memory,
          transfers_per_second * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8,
          {attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
           attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
           attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
           attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)}};
}

std::optional<std::string> unsupported_reason(Device& device, const GpuProperties& gpu) {
  int version = 0;
  check(device, device.cuDriverGetVersion(&version), "read the driver's version");
  if (version < kOldestDriver)
    return fmt::format("the driver supports CUDA {}, and reprise needs 12.4 or later; upgrade the driver",
                       cuda_version_text(version));
  if (gpu.architecture < kOldestArchitecture)
    return fmt::format("{} is sm_{}, and reprise needs sm_{} or later; use a newer GPU", gpu.name, gpu.architecture,
                       kOldestArchitecture);
  return std::nullopt;
}

ScopedContext::ScopedContext(Device& device, CUcontext context) : device_{device} {
  CUcontext current = nullptr;
  device_.cuCtxGetCurrent(&current);
  pushed_ = current != context && device_.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS;
  device_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

ScopedContext::~ScopedContext() {
  device_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  if (pushed_) device_.cuCtxPopCurrent_v2(&popped);
}

PinnedMemory::PinnedMemory(Device& device, std::size_t size)
    : host_{static_cast<std::byte*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))},
      size_{size} {
  if (host_ == MAP_FAILED) fail("cannot allocate {} of host memory", format_size(size));
  madvise(host_, size, MADV_HUGEPAGE);  // pins many times faster
  madvise(host_, size, MADV_DONTFORK);  // copy-on-write would part our pages from the GPU's
  CUresult result =
      device.cuMemHostRegister_v2(host_, size, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE);
  if (result == CUDA_SUCCESS) result = device.cuMemHostGetDevicePointer_v2(&device_address_, host_, 0);
  if (result != CUDA_SUCCESS) munmap(host_, size);
  check(device, result, fmt::format("pin {} of host memory", format_size(size)));
}

// The pages go and the addresses stay ours: if the driver still has them registered, it must never take the program's
// own memory for them.
PinnedMemory::~PinnedMemory() {
  static_cast<void>(mmap(host_, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0));
}

}  // namespace reprise
