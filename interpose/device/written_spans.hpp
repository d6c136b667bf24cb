// The bytes that copies and memsets write, from the first to the last, gaps included.
#pragma once

#include "device/observer.hpp"

namespace reprise::interpose {

inline AddressSpan rows(std::uint64_t start, std::size_t pitch, std::size_t width, std::size_t height) {
  return {start, height == 0 ? 0 : (height - 1) * pitch + width};
}

// Nothing for an array, which has no address.
template <class Copy>
std::optional<AddressSpan> destination(const Copy& copy, std::size_t first_row, std::size_t row_count) {
  if (copy.dstMemoryType == CU_MEMORYTYPE_ARRAY) return std::nullopt;
  const std::uint64_t base = copy.dstMemoryType == CU_MEMORYTYPE_HOST ? address_of(copy.dstHost) : copy.dstDevice;
  return rows(base + first_row * copy.dstPitch + copy.dstXInBytes, copy.dstPitch, copy.WidthInBytes, row_count);
}

inline std::optional<AddressSpan> destination(const CUDA_MEMCPY2D* copy) {
  return copy == nullptr ? AddressSpan{} : destination(*copy, copy->dstY, copy->Height);
}

inline std::optional<AddressSpan> destination(const CUDA_MEMCPY3D* copy) {
  if (copy == nullptr || copy->Depth == 0) return AddressSpan{};
  return destination(*copy, copy->dstZ * copy->dstHeight + copy->dstY,
                     (copy->Depth - 1) * copy->dstHeight + copy->Height);
}

}  // namespace reprise::interpose
