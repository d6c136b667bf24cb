#pragma once

#include <dlfcn.h>

#include <memory>

#include "driver/device.hpp"

namespace reprise {

inline constexpr const char* kDriverLibrary = "libcuda.so.1";

// The real driver. A call that this driver is too old to have returns CUDA_ERROR_NOT_SUPPORTED.
class CudaDevice final : public Device {
 public:
  using Resolver = void* (*)(void* library, const char* name);

  // The preload library passes the real dlsym, since its own would answer with the hooks.
  CudaDevice(void* library, Resolver resolve);

  // Loads and initialises the driver, or throws an Error that says why there is no usable GPU.
  static std::unique_ptr<CudaDevice> open();

#define REPRISE_CALL(call, arity, role) CUresult call(REPRISE_PARAMETERS_##arity(call)) override;
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  CUresult call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)) override;
#include "driver/calls.def"

 private:
#define REPRISE_CALL(call, arity, role) decltype(&::call) call##_ = nullptr;
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  REPRISE_CALL(call, arity, role) REPRISE_CALL(call##suffix, arity, role)
#include "driver/calls.def"
};

}  // namespace reprise
