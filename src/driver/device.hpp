#pragma once

#include "driver/cuda_api.hpp"

namespace reprise {

// What a null stream means in a call: the plain symbol, or its _ptsz or _ptds twin.
enum class DefaultStream { legacy, per_thread };

// The CUDA driver as an object, with a method for each row of calls.def.
class Device {
 public:
  Device() = default;
  Device(Device&&) = delete;
  virtual ~Device() = default;

#define REPRISE_CALL(call, arity, role) virtual CUresult call(REPRISE_PARAMETERS_##arity(call)) = 0;
#define REPRISE_STREAM_CALL(call, arity, role, suffix)                             \
  virtual CUresult call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)) = 0; \
  CUresult call(REPRISE_PARAMETERS_##arity(call)) { return call(DefaultStream::legacy, REPRISE_ARGUMENTS_##arity); }
#include "driver/calls.def"
};

}  // namespace reprise
