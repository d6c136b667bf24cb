#include "driver/cuda_device.hpp"

#include "base/error.hpp"
#include "driver/support.hpp"

namespace reprise {

CudaDevice::CudaDevice(void* library, Resolver resolve) {
  if (library == nullptr) return;
#define REPRISE_CALL(call, arity, role) call##_ = reinterpret_cast<decltype(call##_)>(resolve(library, #call));
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  REPRISE_CALL(call, arity, role) REPRISE_CALL(call##suffix, arity, role)
#include "driver/calls.def"
}

std::unique_ptr<CudaDevice> CudaDevice::open() {
  void* library = dlopen(kDriverLibrary, RTLD_NOW);
  if (library == nullptr) fail("no GPU: {}; run this on a machine with an NVIDIA GPU and its driver", dlerror());
  auto device = std::make_unique<CudaDevice>(library, &dlsym);
  if (const CUresult result = device->cuInit(0); result != CUDA_SUCCESS)
    fail("no GPU: cuInit gave {}; check nvidia-smi and CUDA_VISIBLE_DEVICES", error_name(*device, result));
  return device;
}

#define REPRISE_CALL(call, arity, role)                                             \
  CUresult CudaDevice::call(REPRISE_PARAMETERS_##arity(call)) {                     \
    return call##_ ? call##_(REPRISE_ARGUMENTS_##arity) : CUDA_ERROR_NOT_SUPPORTED; \
  }
#define REPRISE_STREAM_CALL(call, arity, role, suffix)                              \
  CUresult CudaDevice::call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)) { \
    const auto entry = mode == DefaultStream::legacy ? call##_ : call##suffix##_;   \
    return entry ? entry(REPRISE_ARGUMENTS_##arity) : CUDA_ERROR_NOT_SUPPORTED;     \
  }
#include "driver/calls.def"

}  // namespace reprise
