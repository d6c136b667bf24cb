// Looks symbols up in every way, before and after it loads the driver itself. It is not linked with the driver.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

void* report(const char* where, void* handle, const char* name) {
  dlerror();
  void* found = dlsym(handle, name);
  const bool has_error = dlerror() != nullptr;
  std::printf("%s %s: found %d, error %d\n", where, name, found != nullptr, has_error);
  return found;
}

template <class Function, class... Arguments>
void call(void* driver, const char* name, Arguments... arguments) {
  if (reinterpret_cast<Function*>(dlsym(driver, name))(arguments...) != CUDA_SUCCESS) std::exit(9);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string folder = std::string{argv[0]}.substr(0, std::string{argv[0]}.rfind('/'));
  std::printf("abs %d\n", reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "abs"))(-41));
  report("next", RTLD_NEXT, "puts");
  report("next", RTLD_NEXT, "no_such_symbol");
  for (void* scope : {RTLD_DEFAULT, RTLD_NEXT, dlopen(nullptr, RTLD_NOW)}) report("no driver", scope, "cuLaunchKernel");
  void* decoy = dlopen((folder + "/libdecoy.so").c_str(), RTLD_NOW);
  report("decoy", decoy, "cuLaunchKernel");

  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  std::printf("decoy answers %d\n", reinterpret_cast<int (*)()>(report("decoy", decoy, "cuMemAlloc_v2"))());
  report("local driver", RTLD_DEFAULT, "cuLaunchKernel");
  report("driver", driver, "cuLaunchKernel");
  report("driver", driver, "cuNoSuchCall");

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  call<decltype(cuInit)>(driver, "cuInit", 0);
  call<decltype(cuDevicePrimaryCtxRetain)>(driver, "cuDevicePrimaryCtxRetain", &context, 0);
  call<decltype(cuCtxSetCurrent)>(driver, "cuCtxSetCurrent", context);
  call<decltype(cuModuleLoad)>(driver, "cuModuleLoad", &module, (folder + "/images/first.fatbin").c_str());
  call<decltype(cuModuleGetFunction)>(driver, "cuModuleGetFunction", &function, module, "no_arguments");
  call<decltype(cuLaunchKernel)>(driver, "cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  call<CUresult()>(driver, "cuCtxSynchronize");

  dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
  report("global driver", RTLD_DEFAULT, "cuLaunchKernel");
  report("global driver", RTLD_NEXT, "cuLaunchKernel");
}
