// PassThroughDevice: memory that is shared with another process, or with a graphics API.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

using capture::MemoryKind;

REPRISE_AFTER(cuIpcGetMemHandle, 2, allocations_.mark_exported(a1))
REPRISE_AFTER(cuMemPoolExportPointer, 2, allocations_.mark_exported(a1))

// Opening a handle again gives the same address, and takes one more close.
CUresult PassThroughDevice::import_pointer(const char* name, CUresult result, const CUdeviceptr* address) {
  if (result == CUDA_SUCCESS) {
    const std::lock_guard lock{shared_memory_mutex_};
    if (!allocations_.place_of(*address)) times_opened_.erase(*address);
    if (times_opened_[*address]++ != 0) return done(name, result, [] {});
  }
  const auto span = [&] {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    check(inner_, inner_.cuMemGetAddressRange_v2(&base, &size, *address), "find the size of imported memory");
    return AddressSpan{*address, base + size - *address};
  };
  return allocated(name, result, span, MemoryKind::imported);
}

CUresult PassThroughDevice::cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return import_pointer(__func__, inner_.cuIpcOpenMemHandle(address, handle, flags), address);
}

CUresult PassThroughDevice::cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return import_pointer(__func__, inner_.cuIpcOpenMemHandle_v2(address, handle, flags), address);
}

CUresult PassThroughDevice::cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool pool,
                                                   CUmemPoolPtrExportData* data) {
  return import_pointer(__func__, inner_.cuMemPoolImportPointer(address, pool, data), address);
}

CUresult PassThroughDevice::cuIpcCloseMemHandle(CUdeviceptr address) {
  std::unique_lock lock{shared_memory_mutex_};
  const bool is_last = --times_opened_[address] <= 0;
  if (is_last) times_opened_.erase(address);
  lock.unlock();
  return free(__func__, {address, is_last ? 1U : 0U}, REPRISE_FORWARD(cuIpcCloseMemHandle(address)));
}

CUresult PassThroughDevice::cuExternalMemoryGetMappedBuffer(CUdeviceptr* address, CUexternalMemory memory,
                                                            const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
  return allocated(
      __func__, inner_.cuExternalMemoryGetMappedBuffer(address, memory, buffer),
      [&] {
        return AddressSpan{*address, buffer->size};
      },
      MemoryKind::imported);
}

// ---- Graphics resources. Between map and unmap, which are both in stream order, only CUDA may touch them.

CUresult PassThroughDevice::cuGraphicsMapResources(DefaultStream mode, unsigned count, CUgraphicsResource* resources,
                                                   CUstream stream) {
  const CUresult result = routine(__func__, Role::WRITES, mode, {stream, {}},
                                  REPRISE_FORWARD(cuGraphicsMapResources(mode, count, resources, stream)));
  guarded([&] {
    const Context* context = result == CUDA_SUCCESS ? contexts_.use_current() : nullptr;
    for (CUgraphicsResource resource : std::span{resources, context != nullptr ? count : 0}) {
      textures_.set_mapped(resource, true);
      // A program may keep the pointer from an earlier time, and not ask again. An image has none.
      CUdeviceptr address = 0;
      std::size_t size = 0;
      if (inner_.cuGraphicsResourceGetMappedPointer_v2(&address, &size, resource) != CUDA_SUCCESS) continue;
      allocations_.add(address, {0, context->record.id, MemoryKind::graphics, address, size});
      const std::lock_guard lock{shared_memory_mutex_};
      mapped_buffers_[resource] = address;
    }
  });
  return result;
}

void PassThroughDevice::unmap_graphics(CUgraphicsResource resource, const Stream* in_stream) {
  textures_.set_mapped(resource, false);
  std::unique_lock lock{shared_memory_mutex_};
  const auto buffer = mapped_buffers_.extract(resource);
  lock.unlock();
  if (!buffer.empty()) allocations_.release({buffer.mapped(), 1}, {in_stream});
}

CUresult PassThroughDevice::cuGraphicsUnmapResources(DefaultStream mode, unsigned count, CUgraphicsResource* resources,
                                                     CUstream stream) {
  guarded([&] {
    const auto resolved = streams_.resolve(mode, stream);
    for (CUgraphicsResource resource : std::span{resources, resources != nullptr ? count : 0})
      unmap_graphics(resource, resolved ? &*resolved : nullptr);
  });
  return routine(__func__, Role::WRITES, mode, {stream, {}},
                 REPRISE_FORWARD(cuGraphicsUnmapResources(mode, count, resources, stream)));
}

CUresult PassThroughDevice::cuGraphicsUnregisterResource(CUgraphicsResource resource) {
  guarded([&] {
    unmap_graphics(resource, nullptr);
    textures_.destroying(resource);
  });
  return done(__func__, inner_.cuGraphicsUnregisterResource(resource), [] {});
}

REPRISE_AFTER(cuGraphicsSubResourceGetMappedArray, 4, textures_.belongs_to(*a0, a1))
REPRISE_AFTER(cuGraphicsResourceGetMappedMipmappedArray, 2, textures_.belongs_to(*a0, a1))

}  // namespace reprise::interpose
