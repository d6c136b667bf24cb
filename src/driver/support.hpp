#pragma once

// Small conveniences over Device that recording and replay share.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "driver/device.hpp"
#include "driver/resources.hpp"

namespace reprise {

class DriverError : public Error {
 public:
  DriverError(const std::string& message, CUresult result) : Error{message}, result_{result} {}
  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

std::string error_name(Device& device, CUresult result);

// Throws a DriverError that reads "cannot <action>: <error>".
void check(Device& device, CUresult result, std::string_view action);

// In the current context, and not ordered with its legacy stream.
CUstream create_stream(Device& device);

// Memory on the host or on a GPU, in rows.
struct Pitched {
  std::uint64_t address;
  std::uint64_t pitch;
};
CUresult queue_rows_copy(Device& device, Pitched to, Pitched from, std::uint64_t width, std::uint64_t height,
                         CUstream stream);

// Throws an Error unless one of them has that number.
int count_gpus(Device& device, std::uint32_t wanted);

struct GpuProperties {
  std::string name;
  std::uint32_t architecture = 0;  // 90 for sm_90
  std::uint32_t multiprocessors = 0;
  std::uint64_t memory = 0;
  std::uint64_t bytes_per_second = 0;  // of its memory, at the peak
  MultiprocessorResources multiprocessor{};
};
std::uint32_t gpu_attribute(Device& device, CUdevice gpu, CUdevice_attribute which);
GpuProperties gpu_properties(Device& device, CUdevice gpu);

// Why reprise cannot work with this driver or GPU, with the remedy.
std::optional<std::string> unsupported_reason(Device& device, const GpuProperties& gpu);

// Makes a context current for reprise's own calls, and keeps them from invalidating a stream capture in progress.
class ScopedContext {
 public:
  ScopedContext(Device& device, CUcontext context);
  ScopedContext(ScopedContext&&) = delete;
  ~ScopedContext();

 private:
  Device& device_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed_ = false;
};

// Zeroed host memory that the GPU can reach. The pages are our own rather than the driver's, so they stay readable
// after a GPU fault, after the context is destroyed, and while the driver shuts down.
class PinnedMemory {
 public:
  PinnedMemory(Device& device, std::size_t size);
  PinnedMemory(PinnedMemory&&) = delete;
  ~PinnedMemory();

  std::byte* host() const { return host_; }
  CUdeviceptr on_device(const void* inside) const {
    return device_address_ + (static_cast<const std::byte*>(inside) - host_);
  }

 private:
  std::byte* host_;
  std::size_t size_;
  CUdeviceptr device_address_ = 0;
};

}  // namespace reprise
