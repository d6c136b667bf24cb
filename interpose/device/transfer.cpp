#include "device/transfer.hpp"

#include "driver/arrays.hpp"

namespace reprise::interpose {
namespace {

// Equal bytes get equal rows, whichever call describes them.
Area area_at(std::uint64_t address, capture::Rows rows) {
  if (rows.width == 0 || rows.height == 0 || rows.depth == 0) return {address};
  const std::uint64_t size = (rows.depth - 1) * rows.layer_pitch + (rows.height - 1) * rows.pitch + rows.width;
  if (size <= rows.width * rows.height * rows.depth) return {address, size};
  if (rows.depth == 1) rows.layer_pitch = 0;
  if (rows.height == 1) rows.pitch = rows.width;
  return {address, size, rows};
}

struct Operand {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  std::size_t x;
  std::size_t y;
  std::size_t pitch;
  std::size_t z = 0;
  std::size_t layer_height = 0;

  Area area(std::size_t width, std::size_t height, std::size_t depth) const {
    if (type == CU_MEMORYTYPE_ARRAY) return {std::nullopt, width * height * depth};
    // The driver takes 0 for rows, or layers, that follow each other.
    const std::size_t row = pitch != 0 ? pitch : width;
    const std::size_t layer = row * (layer_height != 0 ? layer_height : height);
    const std::uint64_t base = type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
    return area_at(base + z * layer + y * row + x, {width, height, row, depth, layer});
  }
};

template <class Copy>
Transfer transfer_of_3d(const Copy& copy) {
  const Operand to{copy.dstMemoryType, copy.dstHost,  copy.dstDevice, copy.dstXInBytes,
                   copy.dstY,          copy.dstPitch, copy.dstZ,      copy.dstHeight};
  const Operand from{copy.srcMemoryType, copy.srcHost,  copy.srcDevice, copy.srcXInBytes,
                     copy.srcY,          copy.srcPitch, copy.srcZ,      copy.srcHeight};
  return {to.area(copy.WidthInBytes, copy.Height, copy.Depth), from.area(copy.WidthInBytes, copy.Height, copy.Depth)};
}

}  // namespace

LoggedCall Transfer::logged(const char* name, CUresult result, std::uint32_t stream) const {
  LoggedCall call{name, result, stream, {}, to.address, from.address, to.size, value};
  if (to.rows || from.rows) call.gaps = std::make_shared<LoggedCall::Gaps>(LoggedCall::Gaps{to.rows, from.rows});
  return call;
}

Transfer fill_of(std::uint64_t address, std::uint64_t value, std::size_t element_size, std::size_t width,
                 std::size_t height, std::size_t pitch) {
  const std::uint64_t mask = element_size - 1 < 7 ? (std::uint64_t{1} << 8 * element_size) - 1 : UINT64_MAX;
  return {area_at(address, {width * element_size, height, pitch}), {}, (value & mask) * (UINT64_MAX / mask)};
}

Transfer transfer_of(const CUDA_MEMCPY2D* copy) {
  if (copy == nullptr) return {};
  const Operand to{copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstXInBytes, copy->dstY, copy->dstPitch};
  const Operand from{copy->srcMemoryType, copy->srcHost, copy->srcDevice,
                     copy->srcXInBytes,   copy->srcY,    copy->srcPitch};
  return {to.area(copy->WidthInBytes, copy->Height, 1), from.area(copy->WidthInBytes, copy->Height, 1)};
}

Transfer transfer_of(const CUDA_MEMCPY3D* copy) { return copy != nullptr ? transfer_of_3d(*copy) : Transfer{}; }
Transfer transfer_of(const CUDA_MEMCPY3D_PEER* copy) { return copy != nullptr ? transfer_of_3d(*copy) : Transfer{}; }

Transfer transfer_of(const CUDA_MEMSET_NODE_PARAMS* set) {
  return fill_of(set->dst, set->value, set->elementSize, set->width, set->height, set->pitch);
}

std::optional<Transfer> transfer_of(const CUstreamBatchMemOpParams& operation) {
  const auto& write = operation.writeValue;
  if (operation.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) return fill_of(write.address, write.value, 4, 1);
  if (operation.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) return fill_of(write.address, write.value64, 8, 1);
  return std::nullopt;
}

// Its sizes count the elements of its array, or bytes if it has none.
Transfer transfer_of(Device& device, const CUDA_MEMCPY3D_BATCH_OP& copy) {
  std::size_t element = 1;
  for (const CUmemcpy3DOperand* side : {&copy.src, &copy.dst})
    if (CUDA_ARRAY3D_DESCRIPTOR shape{}; side->type == CU_MEMCPY_OPERAND_TYPE_ARRAY &&
                                         device.cuArray3DGetDescriptor_v2(&shape, side->op.array.array) == CUDA_SUCCESS)
      element = element_size(shape);
  const auto area = [&](const CUmemcpy3DOperand& side) {
    Operand operand{CU_MEMORYTYPE_ARRAY, nullptr, 0, 0, 0, 0};
    if (const auto& place = side.op.ptr; side.type == CU_MEMCPY_OPERAND_TYPE_POINTER)
      operand = {CU_MEMORYTYPE_UNIFIED, nullptr, place.ptr, 0, 0, place.rowLength * element, 0, place.layerHeight};
    return operand.area(copy.extent.width * element, copy.extent.height, copy.extent.depth);
  };
  return {area(copy.dst), area(copy.src)};
}

}  // namespace reprise::interpose
