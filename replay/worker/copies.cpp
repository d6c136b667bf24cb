#include "replay/worker/copies.hpp"

#include <bit>

namespace reprise::replay {
namespace {

using capture::Rows;

bool repeats_every(std::uint64_t value, int bytes) { return std::rotl(value, 8 * bytes) == value; }

}  // namespace

void queue_fill(const Gpu& gpu, std::uint64_t at, const Rows& rows, std::uint64_t value) {
  Device& device = gpu.device;
  const bool is_flat = rows.height == 1;
  CUresult result = CUDA_SUCCESS;
  if (repeats_every(value, 1)) {
    result = is_flat ? device.cuMemsetD8Async(at, value, rows.width, gpu.stream)
                     : device.cuMemsetD2D8Async(at, rows.pitch, value, rows.width, rows.height, gpu.stream);
  } else if (repeats_every(value, 2)) {
    result = is_flat ? device.cuMemsetD16Async(at, value, rows.width / 2, gpu.stream)
                     : device.cuMemsetD2D16Async(at, rows.pitch, value, rows.width / 2, rows.height, gpu.stream);
  } else if (repeats_every(value, 4)) {
    result = is_flat ? device.cuMemsetD32Async(at, value, rows.width / 4, gpu.stream)
                     : device.cuMemsetD2D32Async(at, rows.pitch, value, rows.width / 4, rows.height, gpu.stream);
  } else {
    result = device.cuStreamWriteValue64_v2(gpu.stream, at, value, 0);
  }
  gpu.check(result, "fill memory");
}

void queue_copy(const Gpu& gpu, const capture::Call& call) {
  if (call.value)
    return queue_fill(gpu, call.address.value(), call.rows.value_or(Rows{call.size.value(), 1}), *call.value);
  const Rows shape = call.rows.value_or(call.source_rows.value_or(Rows{call.size.value(), 1}));
  const Rows packed{shape.width, shape.height, shape.width, shape.depth, shape.width * shape.height};
  const Rows to = call.rows.value_or(packed);
  const Rows from = call.source_rows.value_or(packed);
  for (std::uint64_t z = 0; z < to.depth; ++z)
    gpu.check(
        queue_rows_copy(gpu.device, {call.address.value() + z * to.layer_pitch, to.pitch},
                        {call.source.value() + z * from.layer_pitch, from.pitch}, to.width, to.height, gpu.stream),
        "repeat " + call.name);
}

}  // namespace reprise::replay
