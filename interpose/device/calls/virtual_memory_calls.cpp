// PassThroughDevice: virtual memory.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

REPRISE_AFTER(cuMemAddressReserve, 5, virtual_memory_.reserved({*a0, a1}))

CUresult PassThroughDevice::cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  // Forgotten first, since another thread may be given the addresses as soon as the driver is done with them.
  guarded([&] { virtual_memory_.unreserved(address); });
  return done(__func__, inner_.cuMemAddressFree(address, size), [] {});
}

CUresult PassThroughDevice::cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                                        const CUmemAllocationProp* properties, unsigned long long flags) {
  return done(__func__, with_room(size, [&] { return inner_.cuMemCreate(handle, size, properties, flags); }),
              [&] { virtual_memory_.created(*handle, false); });
}

REPRISE_AFTER(cuMemImportFromShareableHandle, 3, virtual_memory_.created(*a0, true))
REPRISE_AFTER(cuMemExportToShareableHandle, 4, virtual_memory_.exported(a1))
REPRISE_AFTER(cuMemMap, 5, virtual_memory_.mapped({a0, a1}, a3))

CUresult PassThroughDevice::cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* descriptions,
                                           std::size_t count) {
  const std::span access{descriptions, descriptions != nullptr ? count : 0};
  guarded([&] {
    if (std::ranges::count(access, CU_MEM_ACCESS_FLAGS_PROT_NONE, &CUmemAccessDesc::flags) != 0)
      virtual_memory_.withdraw({address, size});
  });
  const CUresult result = inner_.cuMemSetAccess(address, size, descriptions, count);
  guarded([&] {
    observer_.called({"cuMemSetAccess", result, {}, {}, address, {}, size});
    virtual_memory_.access_set({address, size}, access.first(result == CUDA_SUCCESS ? access.size() : 0));
  });
  return result;
}

CUresult PassThroughDevice::cuMemUnmap(CUdeviceptr address, std::size_t size) {
  const CUresult result = free(__func__, {address, size}, REPRISE_FORWARD(cuMemUnmap(address, size)));
  if (result == CUDA_SUCCESS) guarded([&] { virtual_memory_.unmapped({address, size}); });
  return result;
}

}  // namespace reprise::interpose
