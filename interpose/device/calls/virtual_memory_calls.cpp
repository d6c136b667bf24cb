// PassThroughDevice: virtual memory.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

CUresult PassThroughDevice::cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t alignment,
                                                CUdeviceptr wanted, unsigned long long flags) {
  return done(__func__, inner_.cuMemAddressReserve(address, size, alignment, wanted, flags), [&] {
    virtual_memory_.reserved({*address, size});
  });
}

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

CUresult PassThroughDevice::cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                                           CUmemAllocationHandleType type) {
  return done(__func__, inner_.cuMemImportFromShareableHandle(handle, shared, type),
              [&] { virtual_memory_.created(*handle, true); });
}

CUresult PassThroughDevice::cuMemExportToShareableHandle(void* shared, CUmemGenericAllocationHandle handle,
                                                         CUmemAllocationHandleType type, unsigned long long flags) {
  return done(__func__, inner_.cuMemExportToShareableHandle(shared, handle, type, flags),
              [&] { virtual_memory_.exported(handle); });
}

CUresult PassThroughDevice::cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                                     CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return done(__func__, inner_.cuMemMap(address, size, offset, handle, flags), [&] {
    virtual_memory_.mapped({address, size}, handle);
  });
}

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
