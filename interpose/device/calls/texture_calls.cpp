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
CUresult PassThroughDevice::cuTexObjectDestroy(CUtexObject object) {
  guarded([&] { textures_.destroying(contexts_.use_current(), object); });
  return done(__func__, inner_.cuTexObjectDestroy(object), [] {});
}

CUresult PassThroughDevice::cuSurfObjectDestroy(CUsurfObject object) {
  guarded([&] { textures_.destroying(contexts_.use_current(), object); });
  return done(__func__, inner_.cuSurfObjectDestroy(object), [] {});
}

CUresult PassThroughDevice::cuMipmappedArrayGetLevel(CUarray* array, CUmipmappedArray whole, unsigned level) {
  return done(__func__, inner_.cuMipmappedArrayGetLevel(array, whole, level),
              [&] { textures_.is_level(*array, whole, level); });
}

CUresult PassThroughDevice::cuArrayDestroy(CUarray array) {
  guarded([&] { textures_.destroying(array); });
  return done(__func__, inner_.cuArrayDestroy(array), [] {});
}

CUresult PassThroughDevice::cuMipmappedArrayDestroy(CUmipmappedArray array) {
  guarded([&] { textures_.destroying(array); });
  return done(__func__, inner_.cuMipmappedArrayDestroy(array), [] {});
}

}  // namespace reprise::interpose
