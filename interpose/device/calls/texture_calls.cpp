// PassThroughDevice: arrays, textures and surfaces.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

CUresult PassThroughDevice::cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return with_room(0, [&] { return inner_.cuArrayCreate_v2(array, shape); });
}

CUresult PassThroughDevice::cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return with_room(0, [&] { return inner_.cuArray3DCreate_v2(array, shape); });
}

CUresult PassThroughDevice::cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                                   unsigned levels) {
  return with_room(0, [&] { return inner_.cuMipmappedArrayCreate(array, shape, levels); });
}

CUresult PassThroughDevice::cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* resource,
                                              const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  return done(__func__, inner_.cuTexObjectCreate(object, resource, sampling, view), [&] {
    if (const Context* context = contexts_.use_current())
      textures_.created(*context, *object, *resource, sampling, view);
  });
}

CUresult PassThroughDevice::cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* resource) {
  return done(__func__, inner_.cuSurfObjectCreate(object, resource), [&] {
    if (const Context* context = contexts_.use_current())
      textures_.created(*context, *object, *resource, nullptr, nullptr);
  });
}

// Forgotten first, since another thread may be given the handle as soon as the driver is done with it.
REPRISE_BEFORE(cuTexObjectDestroy, 1, textures_.destroying(contexts_.use_current(), a0))
REPRISE_BEFORE(cuSurfObjectDestroy, 1, textures_.destroying(contexts_.use_current(), a0))
REPRISE_AFTER(cuMipmappedArrayGetLevel, 3, textures_.is_level(*a0, a1, a2))
REPRISE_BEFORE(cuArrayDestroy, 1, textures_.destroying(a0))
REPRISE_BEFORE(cuMipmappedArrayDestroy, 1, textures_.destroying(a0))

}  // namespace reprise::interpose
