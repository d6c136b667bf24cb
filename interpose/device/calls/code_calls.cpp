// PassThroughDevice: modules and libraries.

#include "base/file.hpp"
#include "device/pass_through_device.hpp"
#include "driver/attributes.hpp"
#include "image/fatbin.hpp"

namespace reprise::interpose {
namespace {

std::vector<capture::Setting> code_options(unsigned count, const CUjit_option* options, void* const* values) {
  std::vector<capture::Setting> settings;
  for (unsigned i = 0; values != nullptr && i < count; ++i)
    if (is_code_option(options[i]))
      settings.push_back({options[i], static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(values[i]))});
  return settings;
}

// cuBLAS passes the option without a list of values.
bool binary_is_preserved(unsigned count, const CUlibraryOption* options, void* const* values) {
  for (unsigned i = 0; i < count; ++i)
    if (options[i] == CU_LIBRARY_BINARY_IS_PRESERVED && (values == nullptr || values[i] != nullptr)) return true;
  return false;
}

}  // namespace

CUresult PassThroughDevice::cuModuleLoad(CUmodule* module, const char* path) {
  return done(__func__, inner_.cuModuleLoad(module, path), [&] {
    if (observer_.takes_snapshots())
      code_.loaded(*module, contexts_.use_current(), read_file(path, capture::kLargestImage), false, {});
  });
}

CUresult PassThroughDevice::cuModuleLoadData(CUmodule* module, const void* image) {
  return done(__func__, inner_.cuModuleLoadData(module, image), [&] {
    if (observer_.takes_snapshots()) code_.loaded(*module, contexts_.use_current(), image::measure(image), false, {});
  });
}

CUresult PassThroughDevice::cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return done(__func__, inner_.cuModuleLoadFatBinary(module, image), [&] {
    if (observer_.takes_snapshots()) code_.loaded(*module, contexts_.use_current(), image::measure(image), false, {});
  });
}

CUresult PassThroughDevice::cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                                               CUjit_option* options, void** values) {
  return done(__func__, inner_.cuModuleLoadDataEx(module, image, count, options, values), [&] {
    if (observer_.takes_snapshots())
      code_.loaded(*module, contexts_.use_current(), image::measure(image), false,
                   code_options(count, options, values));
  });
}

CUresult PassThroughDevice::cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* jit_options,
                                              void** jit_values, unsigned jit_count, CUlibraryOption* options,
                                              void** values, unsigned count) {
  const CUresult result =
      inner_.cuLibraryLoadData(library, image, jit_options, jit_values, jit_count, options, values, count);
  return done(__func__, result, [&] {
    if (observer_.takes_snapshots())
      code_.loaded(*library, nullptr, image::measure(image), binary_is_preserved(count, options, values),
                   code_options(jit_count, jit_options, jit_values));
  });
}

CUresult PassThroughDevice::cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jit_options,
                                                  void** jit_values, unsigned jit_count, CUlibraryOption* options,
                                                  void** values, unsigned count) {
  const CUresult result =
      inner_.cuLibraryLoadFromFile(library, path, jit_options, jit_values, jit_count, options, values, count);
  return done(__func__, result, [&] {
    if (observer_.takes_snapshots())
      code_.loaded(*library, nullptr, read_file(path, capture::kLargestImage), false,
                   code_options(jit_count, jit_options, jit_values));
  });
}

CUresult PassThroughDevice::unload(const char* name, const void* handle, DriverCall call) {
  guarded([&] {
    fast_path_.forget_kernels();
    code_.unloading(handle);
  });
  return done(name, call.run(), [] {});
}

REPRISE_THROUGH(cuModuleUnload, 1, unload, a0)
REPRISE_THROUGH(cuLibraryUnload, 1, unload, a0)
REPRISE_AFTER(cuLibraryGetKernel, 3, code_.derived(*a0, a1, nullptr))

CUresult PassThroughDevice::cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary library) {
  return done(__func__, inner_.cuLibraryEnumerateKernels(kernels, capacity, library), [&] {
    unsigned count = 0;
    inner_.cuLibraryGetKernelCount(&count, library);
    for (unsigned i = 0; i < std::min(count, capacity); ++i) code_.derived(kernels[i], library, nullptr);
  });
}

REPRISE_AFTER(cuLibraryGetModule, 2, code_.derived(*a0, a1, contexts_.use_current()))

// Not logged: some libraries ask before every launch.
CUresult PassThroughDevice::cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  const CUresult result = inner_.cuKernelGetFunction(function, kernel);
  if (result == CUDA_SUCCESS) guarded_log([&] { code_.derived(*function, kernel, contexts_.use_current()); });
  return result;
}

// With a variable's address in hand, the program can write it or pass it to another module's kernel.
CUresult PassThroughDevice::cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* size, CUmodule module,
                                                 const char* name) {
  return done(__func__, inner_.cuModuleGetGlobal_v2(address, size, module, name), [&] {
    if (const Context* context = contexts_.use_current()) code_.use_module(*context, module, module);
  });
}

void PassThroughDevice::use_library_variables(CUlibrary library) {
  CUmodule module = nullptr;
  const Context* context = observer_.takes_snapshots() ? contexts_.use_current() : nullptr;
  if (context != nullptr && inner_.cuLibraryGetModule(&module, library) == CUDA_SUCCESS)
    code_.use_module(*context, module, library);
}

REPRISE_AFTER(cuLibraryGetGlobal, 4, use_library_variables(a2))
REPRISE_AFTER(cuLibraryGetManaged, 4, use_library_variables(a2))

}  // namespace reprise::interpose
