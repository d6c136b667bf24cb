// Arrays, textures and surfaces, all with one channel of 32 bits.

#include <algorithm>

#include "standin/driver.hpp"

namespace standin {
namespace {

constexpr unsigned kFreed = 1;

struct Array {
  CUDA_ARRAY3D_DESCRIPTOR shape;
  std::vector<unsigned> texels =
      std::vector<unsigned>(shape.Width * height() * std::max<std::size_t>(shape.Depth, 1), 0xcdcdcdcd);

  std::size_t height() const { return std::max<std::size_t>(shape.Height, 1); }
  unsigned& at(std::size_t x, std::size_t y, std::size_t layer) {
    return texels[(layer * height() + y) * shape.Width + x];
  }
};
using Levels = std::vector<Array>;

std::map<unsigned long long, CUDA_RESOURCE_DESC>& objects() {
  static auto* const all = new std::map<unsigned long long, CUDA_RESOURCE_DESC>;
  return *all;
}

// As with the real driver, textures and surfaces share one sequence, and the lowest free number is next.
CUresult create_object(unsigned long long* handle, const CUDA_RESOURCE_DESC* resource) {
  return with_context([&](Context& context, Lock&) {
    // And a freed one is kept back while work is queued.
    if (std::ranges::all_of(context.streams, [](const Stream& stream) { return stream.completed == stream.submitted; }))
      std::erase_if(objects(), [](const auto& entry) { return entry.second.flags == kFreed; });
    for (*handle = 1; !objects().emplace(*handle, *resource).second;) ++*handle;
    return CUDA_SUCCESS;
  });
}

CUresult destroy_object(unsigned long long handle) {
  return with_context([&](Context&, Lock&) {
    if (!objects().contains(handle)) return CUDA_ERROR_INVALID_VALUE;
    objects()[handle] = {.resType = {}, .res = {}, .flags = kFreed};
    return CUDA_SUCCESS;
  });
}

void* row_of(CUmemorytype type, const void* host, CUdeviceptr device, CUarray array, std::size_t offset, std::size_t y,
             std::size_t z) {
  if (type == CU_MEMORYTYPE_ARRAY) return &reinterpret_cast<Array*>(array)->at(0, y, z);
  return pointer((type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device) + offset);
}

}  // namespace

// In an array, from the origin only.
void copy_3d(const CUDA_MEMCPY3D& copy) {
  for (std::size_t z = 0; z < copy.Depth; ++z)
    for (std::size_t y = 0; y < copy.Height; ++y)
      std::memmove(row_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstArray,
                          ((copy.dstZ + z) * copy.dstHeight + copy.dstY + y) * copy.dstPitch + copy.dstXInBytes, y, z),
                   row_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcArray,
                          ((copy.srcZ + z) * copy.srcHeight + copy.srcY + y) * copy.srcPitch + copy.srcXInBytes, y, z),
                   copy.WidthInBytes);
}

unsigned& texel(unsigned long long handle, unsigned x, unsigned y, unsigned layer, unsigned level) {
  CUDA_RESOURCE_DESC resource{};
  if (const Lock lock{driver().mutex}; objects().contains(handle)) resource = objects()[handle];
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR)
    return static_cast<unsigned*>(pointer(resource.res.linear.devPtr))[x];
  if (resource.resType == CU_RESOURCE_TYPE_PITCH2D)
    return static_cast<unsigned*>(pointer(resource.res.pitch2D.devPtr + y * resource.res.pitch2D.pitchInBytes))[x];
  if (resource.res.array.hArray == nullptr) trap();
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY)
    return reinterpret_cast<Array*>(resource.res.array.hArray)->at(x, y, layer);
  return reinterpret_cast<Levels*>(resource.res.mipmap.hMipmappedArray)->at(level).at(x, y, layer);
}

}  // namespace standin

using namespace standin;

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return with_context([&](Context&, Lock&) {
    Array* made = keep(Array{*shape});
    driver().device_bytes += made->texels.size() * sizeof(unsigned);
    return *array = reinterpret_cast<CUarray>(made), CUDA_SUCCESS;
  });
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray array) {
  return *shape = reinterpret_cast<Array*>(array)->shape, driver_status();
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* base, unsigned count) {
  Levels levels;
  for (CUDA_ARRAY3D_DESCRIPTOR shape = *base; levels.size() < count; shape.Width /= 2, shape.Height /= 2)
    levels.push_back({shape});
  return with_context([&](Context&, Lock&) {
    return *array = reinterpret_cast<CUmipmappedArray>(keep(std::move(levels))), CUDA_SUCCESS;
  });
}

CUresult cuMipmappedArrayGetLevel(CUarray* array, CUmipmappedArray whole, unsigned level) {
  Levels& levels = *reinterpret_cast<Levels*>(whole);
  if (level >= levels.size()) return CUDA_ERROR_INVALID_VALUE;
  return *array = reinterpret_cast<CUarray>(&levels[level]), driver_status();
}

CUresult cuArrayDestroy(CUarray array) {
  with_driver([&](Lock&) {
    return driver().device_bytes -= reinterpret_cast<Array*>(array)->texels.size() * sizeof(unsigned), CUDA_SUCCESS;
  });
  return cuCtxSynchronize();
}
CUresult cuMipmappedArrayDestroy(CUmipmappedArray /*array*/) { return cuCtxSynchronize(); }

// As with the real driver, the first copy of an array takes a handle for good.
CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* copy, CUstream handle) {
  static std::once_flag once;
  const auto take_handle = [] {
    unsigned long long taken = 0;
    const CUDA_RESOURCE_DESC nothing{};
    create_object(&taken, &nothing);
  };
  if (copy->srcArray != nullptr || copy->dstArray != nullptr) std::call_once(once, take_handle);
  return with_stream(handle, [&](Stream& stream, Lock&) { return submit(stream, *copy), CUDA_SUCCESS; });
}

CUresult cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* resource,
                           const CUDA_TEXTURE_DESC* /*sampling*/, const CUDA_RESOURCE_VIEW_DESC* /*view*/) {
  return create_object(object, resource);
}
CUresult cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* resource) {
  return create_object(object, resource);
}
CUresult cuTexObjectDestroy(CUtexObject object) { return destroy_object(object); }
CUresult cuSurfObjectDestroy(CUsurfObject object) { return destroy_object(object); }
