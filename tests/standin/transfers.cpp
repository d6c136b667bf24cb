// Copies and memsets. Each takes the form of a graph's node, which it becomes if its stream is being captured.

#include "standin/driver.hpp"

namespace standin {
namespace {

enum class Wait { no, yes };

template <class Transfer>
CUresult transfer(CUstream handle, Wait wait, CUdeviceptr on_device, std::size_t size, const Transfer& what) {
  return with_stream(handle, [&](Stream& stream, Lock& lock) {
    if (!is_allocated(on_device, size) || (!stream.capture && is_scratch(on_device))) return CUDA_ERROR_INVALID_VALUE;
    if constexpr (std::same_as<Transfer, CUDA_MEMCPY3D>) {
      // As the real driver does, it is done with a pageable source once the call returns.
      if (what.srcMemoryType == CU_MEMORYTYPE_HOST && what.dstMemoryType == CU_MEMORYTYPE_DEVICE &&
          size == what.WidthInBytes && what.Height == 1 && wait == Wait::no && !stream.capture &&
          !is_allocated(reinterpret_cast<CUdeviceptr>(what.srcHost), 1)) {
        const std::string staged{static_cast<const char*>(what.srcHost), size};
        return submit(stream,
                      [on_device, staged] { staged.copy(static_cast<char*>(pointer(on_device)), staged.size()); }),
               CUDA_SUCCESS;
      }
    }
    submit(stream, what);
    return wait == Wait::yes ? await(stream, lock) : CUDA_SUCCESS;
  });
}

template <class To, class From>
CUresult copy_row(CUstream handle, Wait wait, To to, From from, std::size_t size) {
  CUDA_MEMCPY3D row{};
  row.WidthInBytes = size;
  row.Height = row.Depth = 1;
  row.dstMemoryType = row.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  if constexpr (std::is_pointer_v<To>) {
    std::tie(row.dstMemoryType, row.dstHost) = std::pair{CU_MEMORYTYPE_HOST, to};
  } else {
    row.dstDevice = to;
  }
  if constexpr (std::is_pointer_v<From>) {
    std::tie(row.srcMemoryType, row.srcHost) = std::pair{CU_MEMORYTYPE_HOST, from};
  } else {
    row.srcDevice = from;
  }
  return transfer(handle, wait, std::is_pointer_v<To> ? row.srcDevice : row.dstDevice, size, row);
}

CUresult copy_rows(CUstream handle, Wait wait, const CUDA_MEMCPY2D* given) {
  if (given == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_MEMCPY3D rows{given->srcXInBytes,
                           given->srcY,
                           0,
                           0,
                           given->srcMemoryType,
                           given->srcHost,
                           given->srcDevice,
                           given->srcArray,
                           nullptr,
                           given->srcPitch,
                           0,
                           given->dstXInBytes,
                           given->dstY,
                           0,
                           0,
                           given->dstMemoryType,
                           given->dstHost,
                           given->dstDevice,
                           given->dstArray,
                           nullptr,
                           given->dstPitch,
                           0,
                           given->WidthInBytes,
                           given->Height,
                           1};
  return transfer(handle, wait, rows.dstMemoryType == CU_MEMORYTYPE_DEVICE ? rows.dstDevice : rows.srcDevice, 1, rows);
}

template <class T>
CUresult set_rows(CUstream handle, CUdeviceptr address, T value, std::size_t width, std::size_t height = 1,
                  std::size_t pitch = 0) {
  return transfer(handle, Wait::no, address, width * sizeof value,
                  CUDA_MEMSET_NODE_PARAMS{address, pitch, value, sizeof value, width, height});
}

}  // namespace
}  // namespace standin

using namespace standin;

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return copy_row(nullptr, Wait::yes, to, from, size);
}
CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return copy_row(nullptr, Wait::yes, to, from, size);
}
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_row(nullptr, Wait::no, to, from, size);
}
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy_row(stream, Wait::no, to, from, size);
}
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_row(stream, Wait::no, to, from, size);
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_row(stream, Wait::no, to, from, size);
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  const auto is_known = [&](CUdeviceptr address) {
    const Lock lock{driver().mutex};
    return is_allocated(address, size);
  };
  return is_known(to) ? copy_row(stream, Wait::no, to, from, size)
                      : copy_row(stream, Wait::no, pointer(to), from, size);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from, CUcontext /*from_context*/,
                           size_t size, CUstream stream) {
  return copy_row(stream, Wait::no, to, from, size);
}
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes* /*attributes*/,
                                     CUstream stream) {
  return copy_row(stream, Wait::no, to, from, size);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                               CUmemcpyAttributes* /*attributes*/, size_t* /*indices*/, size_t /*attribute_count*/,
                               CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (size_t i = 0; i < count && result == CUDA_SUCCESS; ++i)
    result = copy_row(stream, Wait::no, to[i], from[i], sizes[i]);
  return result;
}

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D* copy) {
  return transfer(nullptr, Wait::yes, copy->dstMemoryType == CU_MEMORYTYPE_DEVICE ? copy->dstDevice : copy->srcDevice,
                  1, *copy);
}
CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) { return copy_rows(nullptr, Wait::yes, copy); }
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) { return copy_rows(stream, Wait::no, copy); }

#define MEMSETS(bits, type)                                                                                     \
  CUresult cuMemsetD##bits##_v2(CUdeviceptr address, type value, size_t count) {                                \
    return set_rows(nullptr, address, value, count);                                                            \
  }                                                                                                             \
  CUresult cuMemsetD##bits##Async(CUdeviceptr address, type value, size_t count, CUstream stream) {             \
    return set_rows(stream, address, value, count);                                                             \
  }                                                                                                             \
  CUresult cuMemsetD2D##bits##_v2(CUdeviceptr address, size_t pitch, type value, size_t width, size_t height) { \
    return set_rows(nullptr, address, value, width, height, pitch);                                             \
  }                                                                                                             \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr address, size_t pitch, type value, size_t width, size_t height, \
                                    CUstream stream) {                                                          \
    return set_rows(stream, address, value, width, height, pitch);                                              \
  }
MEMSETS(8, unsigned char)
MEMSETS(16, unsigned short)
MEMSETS(32, unsigned)

// Calls that no driver has, as a later one will have some that reprise does not know. The first has arguments of every
// class: in both kinds of register, and on the stack.
extern "C" [[gnu::visibility("default")]] CUresult cuFutureFill(CUdeviceptr address, size_t count, CUstream stream,
                                                                unsigned a, unsigned b, unsigned c, unsigned d,
                                                                double e) {
  return set_rows(stream, address, a + 10 * b + 100 * c + 1000 * d + static_cast<unsigned>(10000 * e), count);
}
extern "C" [[gnu::visibility("default")]] CUresult cuFutureFree(CUdeviceptr address) { return cuMemFree_v2(address); }
