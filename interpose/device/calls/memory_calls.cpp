// PassThroughDevice: allocating and freeing.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {
namespace {

using capture::MemoryKind;

// A pool may also live on the host or on another GPU, where a scan could not read it.
bool is_on_own_gpu(Device& device, const Context& context, CUdeviceptr address) {
  unsigned type = 0;
  int ordinal = -1;
  device.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  device.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  return type == CU_MEMORYTYPE_DEVICE && ordinal == static_cast<int>(context.record.device);
}

}  // namespace

// A scan moves managed pages onto the GPU, and more of them than it has room for can hang it.
bool PassThroughDevice::admit_managed(const Context& context, std::uint64_t size) {
  int concurrent = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  // Without this, the host may not touch managed memory while a scan runs.
  inner_.cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                              static_cast<CUdevice>(context.record.device));
  inner_.cuMemGetInfo_v2(&free, &total);
  return concurrent != 0 && allocations_.has_room_for_managed(context.record.id, size, free);
}

CUresult PassThroughDevice::allocated(const char* name, CUresult result, const std::function<AddressSpan()>& span,
                                      MemoryKind kind) {
  guarded([&] {
    if (result != CUDA_SUCCESS) return observer_.called({name, result});
    const auto [pointer, size] = span();
    observer_.called({name, result, {}, {}, pointer, {}, size});
    const Context* context = contexts_.use_current();
    if (context == nullptr) return;

    CUdeviceptr address = pointer;
    const bool on_host = kind == MemoryKind::pinned || kind == MemoryKind::registered;
    // Host memory that the GPU has no address for cannot matter to a kernel.
    if (on_host && inner_.cuMemHostGetDevicePointer_v2(&address, reinterpret_cast<void*>(pointer), 0) != CUDA_SUCCESS)
      return;
    const bool tracked = kind == MemoryKind::managed ? admit_managed(*context, size)
                                                     : kind != MemoryKind::pool && kind != MemoryKind::mapped;
    if (!tracked) observer_.unsupported(kind == MemoryKind::managed ? kTooMuchManaged : name);
    allocations_.add(pointer, {0, context->record.id, kind, address, size, tracked});
  });
  return result;
}

// The memory exists only once its stream gets there. As stream work, the call is something that snapshots wait for.
CUresult PassThroughDevice::allocate_in_stream(const char* name, DefaultStream mode, CUstream handle,
                                               const std::function<AddressSpan()>& span, DriverCall call) {
  const Operation operation{observer_};
  std::optional<Stream> stream;
  guarded([&] {
    stream = streams_.resolve(mode, handle);
    if (stream) observer_.stream_work(*stream, {AddressSpan{}}, call);
  });
  // In a stream that is being captured, the memory is a graph's, and exists only once that is launched.
  if (call.run() != CUDA_SUCCESS || !stream) return done(name, call.run(), [] {});
  if (!is_on_own_gpu(inner_, *stream->context, span().address))
    return allocated(name, call.run(), span, MemoryKind::pool);
  guarded([&] {
    const auto [address, size] = span();
    observer_.called({name, CUDA_SUCCESS, stream->id, {}, address, {}, size});
    allocations_.add(address, {0, stream->context->record.id, MemoryKind::pool, address, size});
    if (operation.is_logged_for_replay()) observer_.allocated_in(*stream, {address, size});
  });
  return CUDA_SUCCESS;
}

CUresult PassThroughDevice::free(const char* name, AddressSpan pointers, DriverCall call, const Stream* in_stream) {
  AllocationTracker::Released released;
  guarded([&] { released = allocations_.release(pointers, {in_stream}); });
  const CUresult result = call.run();
  guarded([&] {
    observer_.called(
        {name, result, in_stream != nullptr ? std::optional{in_stream->id} : std::nullopt, {}, pointers.address});
    if (result != CUDA_SUCCESS) allocations_.restore(released);
    if (!released.empty() && in_stream == nullptr) observer_.waited(result);
  });
  return result;
}

// The program's own memory comes before the linear copies of its arrays. A `size` of 0 is one that is not known.
CUresult PassThroughDevice::with_room(std::uint64_t size, const std::function<CUresult()>& allocate) {
  const CUresult result = allocate();
  bool has_more = false;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    guarded([&] { has_more = textures_.give_up_copies(contexts_.use_current(), size); });
  return has_more ? allocate() : result;
}

// reprise takes its share of a context as that is first used, which has to be before the program learns what is free.
CUresult PassThroughDevice::cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  guarded([&] {
    if (observer_.queues_own_work()) contexts_.use_current();
  });
  return inner_.cuMemGetInfo_v2(free, total);
}

// The span is read only once the driver has accepted the pointers that it comes from.
#define REPRISE_SPAN(address, size) [&] { return AddressSpan{address, size}; }

CUresult PassThroughDevice::cuMemAlloc_v2(CUdeviceptr* address, std::size_t size) {
  return allocated(__func__, with_room(size, [&] { return inner_.cuMemAlloc_v2(address, size); }),
                   REPRISE_SPAN(*address, size), MemoryKind::device);
}

CUresult PassThroughDevice::cuMemAllocPitch_v2(CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                                               std::size_t height, unsigned element) {
  return allocated(
      __func__,
      with_room(width * height, [&] { return inner_.cuMemAllocPitch_v2(address, pitch, width, height, element); }),
      REPRISE_SPAN(*address, height * *pitch), MemoryKind::device);
}

CUresult PassThroughDevice::cuMemAllocHost_v2(void** pointer, std::size_t size) {
  return allocated(__func__, inner_.cuMemAllocHost_v2(pointer, size), REPRISE_SPAN(address_of(*pointer), size),
                   MemoryKind::pinned);
}

CUresult PassThroughDevice::cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return allocated(__func__, inner_.cuMemHostAlloc(pointer, size, flags), REPRISE_SPAN(address_of(*pointer), size),
                   MemoryKind::pinned);
}

CUresult PassThroughDevice::cuMemHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return allocated(__func__, inner_.cuMemHostRegister(pointer, size, flags), REPRISE_SPAN(address_of(pointer), size),
                   MemoryKind::registered);
}

CUresult PassThroughDevice::cuMemHostRegister_v2(void* pointer, std::size_t size, unsigned flags) {
  // Reading another device's registers could have effects.
  const MemoryKind kind = flags & CU_MEMHOSTREGISTER_IOMEMORY ? MemoryKind::mapped : MemoryKind::registered;
  return allocated(__func__, inner_.cuMemHostRegister_v2(pointer, size, flags), REPRISE_SPAN(address_of(pointer), size),
                   kind);
}

CUresult PassThroughDevice::cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
  return allocated(__func__, inner_.cuMemAllocManaged(address, size, flags), REPRISE_SPAN(*address, size),
                   MemoryKind::managed);
}

CUresult PassThroughDevice::cuMemAllocAsync(DefaultStream mode, CUdeviceptr* address, std::size_t size,
                                            CUstream stream) {
  return with_room(size, [&, name = __func__] {
    return allocate_in_stream(name, mode, stream, REPRISE_SPAN(*address, size),
                              REPRISE_FORWARD(cuMemAllocAsync(mode, address, size, stream)));
  });
}

CUresult PassThroughDevice::cuMemAllocFromPoolAsync(DefaultStream mode, CUdeviceptr* address, std::size_t size,
                                                    CUmemoryPool pool, CUstream stream) {
  return with_room(size, [&, name = __func__] {
    return allocate_in_stream(name, mode, stream, REPRISE_SPAN(*address, size),
                              REPRISE_FORWARD(cuMemAllocFromPoolAsync(mode, address, size, pool, stream)));
  });
}

CUresult PassThroughDevice::cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access, std::size_t count) {
  guarded([&] { allocations_.drop_views(); });
  return done(__func__, inner_.cuMemPoolSetAccess(pool, access, count), [&] { contexts_.note_peers(); });
}

REPRISE_THROUGH(cuMemFree_v2, 1, free, {a0, 1})
REPRISE_THROUGH(cuMemFreeHost, 1, free, {address_of(a0), 1})
REPRISE_THROUGH(cuMemHostUnregister, 1, free, {address_of(a0), 1})

CUresult PassThroughDevice::cuMemFreeAsync(DefaultStream mode, CUdeviceptr address, CUstream stream) {
  std::optional<Stream> resolved;
  guarded([&] { resolved = streams_.resolve(mode, stream); });
  // In a stream that is being captured, it becomes a node that frees the memory later.
  if (!resolved && streams_.is_capturing(mode, stream))
    return done(__func__, inner_.cuMemFreeAsync(mode, address, stream), [] {});
  return free(__func__, {address, 1}, REPRISE_FORWARD(cuMemFreeAsync(mode, address, stream)),
              resolved ? &*resolved : nullptr);
}

}  // namespace reprise::interpose
