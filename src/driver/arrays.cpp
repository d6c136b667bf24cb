#include "driver/arrays.hpp"

#include <algorithm>

namespace reprise {
namespace {

// A copy with only its extent set. Layers count as depth.
CUDA_MEMCPY3D whole(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  CUDA_MEMCPY3D copy{};
  copy.WidthInBytes = shape.Width * element_size(shape);
  copy.Height = std::max<std::size_t>(shape.Height, 1);
  copy.Depth = std::max<std::size_t>(shape.Depth, 1);
  return copy;
}

std::uint64_t size_of(const CUDA_MEMCPY3D& copy) { return copy.WidthInBytes * copy.Height * copy.Depth; }

}  // namespace

std::size_t element_size(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const CUarray_format format = shape.Format;
  const auto among = [&](CUarray_format first, CUarray_format last) { return first <= format && format <= last; };
  if (format == CU_AD_FORMAT_UNORM_INT_101010_2) return 4;
  std::size_t channel = 0;
  if (format == CU_AD_FORMAT_UNSIGNED_INT8 || format == CU_AD_FORMAT_SIGNED_INT8 ||
      among(CU_AD_FORMAT_UNORM_INT8X1, CU_AD_FORMAT_UNORM_INT8X4) ||
      among(CU_AD_FORMAT_SNORM_INT8X1, CU_AD_FORMAT_SNORM_INT8X4))
    channel = 1;
  if (format == CU_AD_FORMAT_UNSIGNED_INT16 || format == CU_AD_FORMAT_SIGNED_INT16 || format == CU_AD_FORMAT_HALF ||
      among(CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4) ||
      among(CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4))
    channel = 2;
  if (format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32 || format == CU_AD_FORMAT_FLOAT)
    channel = 4;
  return channel * shape.NumChannels;
}

ArrayLevels::ArrayLevels(Device& device, CUarray array) : device_{device} { add(array); }

// The driver has no count of the levels: the first that it refuses is the end.
ArrayLevels::ArrayLevels(Device& device, CUmipmappedArray array) : device_{device} {
  for (CUarray level = nullptr; device.cuMipmappedArrayGetLevel(&level, array, levels_.size()) == CUDA_SUCCESS;)
    add(level);
  if (levels_.empty()) fail("cannot find the levels of a mipmapped array");
}

void ArrayLevels::add(CUarray level) {
  levels_.push_back({level, {}});
  check(device_, device_.cuArray3DGetDescriptor_v2(&levels_.back().shape, level), "read an array's shape");
}

std::optional<std::uint64_t> ArrayLevels::linear_size() const {
  if (element_size(shape()) == 0 || (shape().Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0)
    return std::nullopt;
  std::uint64_t size = 0;
  for (const Level& level : levels_) size += size_of(whole(level.shape));
  return size;
}

void ArrayLevels::copy(Direction direction, CUdeviceptr linear, CUstream stream) const {
  for (const Level& level : levels_) {
    CUDA_MEMCPY3D copy = whole(level.shape);
    if (direction == Direction::to_linear) {
      std::tie(copy.srcMemoryType, copy.srcArray) = std::tuple{CU_MEMORYTYPE_ARRAY, level.handle};
      std::tie(copy.dstMemoryType, copy.dstDevice, copy.dstPitch, copy.dstHeight) =
          std::tuple{CU_MEMORYTYPE_DEVICE, linear, copy.WidthInBytes, copy.Height};
    } else {
      std::tie(copy.dstMemoryType, copy.dstArray) = std::tuple{CU_MEMORYTYPE_ARRAY, level.handle};
      std::tie(copy.srcMemoryType, copy.srcDevice, copy.srcPitch, copy.srcHeight) =
          std::tuple{CU_MEMORYTYPE_DEVICE, linear, copy.WidthInBytes, copy.Height};
    }
    check(device_, device_.cuMemcpy3DAsync_v2(&copy, stream), "copy an array");
    linear += size_of(copy);
  }
}

}  // namespace reprise
