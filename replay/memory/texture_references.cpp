#include "replay/memory/texture_references.hpp"

namespace reprise::replay {

CUDA_ARRAY3D_DESCRIPTOR array_descriptor(const capture::ArrayShape& recorded) {
  CUDA_ARRAY3D_DESCRIPTOR shape{recorded.width, recorded.height, recorded.depth, {}, recorded.channels, recorded.flags};
  std::memcpy(&shape.Format, &recorded.format, sizeof shape.Format);  // it may be newer than our cuda.h
  return shape;
}

BoundReference::BoundReference(const Gpu& gpu, CUmodule module, const capture::TextureReference& recorded)
    : texels_{recorded.address} {
  Device& device = gpu.device;
  const std::string action = "bind the texture " + recorded.name;
  const CUDA_ARRAY3D_DESCRIPTOR shape = array_descriptor(recorded.shape);
  CUtexref reference = nullptr;
  gpu.check(device.cuModuleGetTexRef(&reference, module, recorded.name.c_str()), action);
  gpu.check(device.cuTexRefSetFormat(reference, shape.Format, static_cast<int>(shape.NumChannels)), action);
  gpu.check(device.cuTexRefSetFlags(reference, recorded.flags), action);
  gpu.check(device.cuTexRefSetFilterMode(reference, static_cast<CUfilter_mode>(recorded.filter & 1)), action);
  for (int axis = 0; const std::uint32_t mode : recorded.address_modes)
    gpu.check(device.cuTexRefSetAddressMode(reference, axis++, static_cast<CUaddress_mode>(mode & 3)), action);
  if (recorded.linear) {
    linear_size_ = shape.Width * element_size(shape);
    linear_ = gpu.allocate(linear_size_);
    std::size_t offset = 0;
    gpu.check(device.cuTexRefSetAddress_v2(&offset, reference, linear_, linear_size_), action);
    return;
  }
  CUarray array = nullptr;
  gpu.check(device.cuArray3DCreate_v2(&array, &shape), action);
  array_.emplace(device, array);
  gpu.check(device.cuTexRefSetArray(reference, array, CU_TRSA_OVERRIDE_FORMAT), action);
}

void BoundReference::fill(const Gpu& gpu) const {
  if (array_) return array_->copy(ArrayLevels::Direction::from_linear, texels_, gpu.stream);
  gpu.check(gpu.device.cuMemcpyDtoDAsync_v2(linear_, texels_, linear_size_, gpu.stream), "copy a texture");
}

}  // namespace reprise::replay
