#pragma once

#include "device/observer.hpp"

namespace reprise::interpose {

// The arguments of any launch call, in one form. It points into the program's memory.
struct LaunchRequest {
  const char* call = nullptr;
  CUfunction function = nullptr;
  capture::Dimensions grid{};
  capture::Dimensions block{};
  unsigned shared = 0;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  std::span<const CUlaunchAttribute> attributes{};
  std::string_view skip_reason{};
};

struct Arguments {
  Bytes bytes;          // each at its parameter's offset
  bool packed = false;  // they came as one buffer
};

std::vector<capture::Parameter> parameters_of(Device& device, CUfunction function);

// Nothing when they are passed in a way that reprise does not know.
std::optional<Arguments> copy_arguments(void** parameters, void** extra, const Kernel& kernel);

// Copies out everything that running the launch again needs, but for memory, the function's attributes and the
// context's limits.
capture::Launch describe_launch(const LaunchRequest& request, const Stream& stream, const Kernel& kernel);
std::vector<capture::Setting> function_attributes(Device& device, const Kernel& kernel);

}  // namespace reprise::interpose
