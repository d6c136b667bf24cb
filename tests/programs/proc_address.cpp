// Finds every call through cuGetProcAddress, as the CUDA runtime does.

#include <cudaTypedefs.h>

#include "program.hpp"

namespace {

void* find(const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_DEFAULT) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult status{};
  const CUresult result = cuGetProcAddress(name, &address, version, flags, &status);
  std::printf("%s for %d: result %d, status %d, found %d\n", name, version, result, status, address != nullptr);
  return address;
}

}  // namespace

int main() {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  // All of this comes before cuInit.
  find("cuNoSuchCall", 12000);
  const auto old_find = reinterpret_cast<PFN_cuGetProcAddress_v11030>(find("cuGetProcAddress", 11030));
  const auto new_find = reinterpret_cast<PFN_cuGetProcAddress_v12000>(find("cuGetProcAddress", 12000));
  void* allocate_call = nullptr;
  void* legacy_launch = nullptr;
  void* unknown = nullptr;
  CHECK(old_find("cuMemAlloc", &allocate_call, 11030, 0));
  CHECK(new_find("cuLaunchKernel", &legacy_launch, 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr));
  std::printf("the old lookup of an unknown name gives %d\n", old_find("cuNoSuchCall", &unknown, 11030, 0));
  void* per_thread_launch = find("cuLaunchKernel", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  std::printf("the launches differ: %d, the versions differ: %d\n", legacy_launch != per_thread_launch,
              find("cuMemAlloc", 2000) != allocate_call);

  CUmodule module = start();
  CUdeviceptr values = 0;
  CHECK(reinterpret_cast<PFN_cuMemAlloc_v3020>(allocate_call)(&values, kBytes));
  unsigned number = 3;
  void* arguments[] = {&values, &number};
  for (const auto& [call, name] : {std::pair{legacy_launch, "fill"}, {per_thread_launch, kScale}})
    CHECK(reinterpret_cast<PFN_cuLaunchKernel_v4000>(call)(kernel(module, name), kCount / kBlock, 1, 1, kBlock, 1, 1, 0,
                                                           nullptr, arguments, nullptr));
  print_digest(values);
}
