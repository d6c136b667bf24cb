#include "capture/format/tensors.hpp"

#include <algorithm>
#include <numeric>

#include "capture/format/records.hpp"

namespace reprise::capture {

std::uint64_t Tensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies{});
}

std::uint64_t Tensor::span() const { return dtype ? offset_of(elements() - 1) + size_of(*dtype) : 0; }

std::optional<Extents> Tensor::index_at(std::uint64_t byte) const {
  if (!dtype || byte - address >= span()) return std::nullopt;
  std::vector<std::size_t> widest_first(shape.size());
  std::iota(widest_first.begin(), widest_first.end(), 0);
  std::ranges::sort(widest_first, std::greater{}, [&](std::size_t axis) { return strides[axis]; });
  Extents index(shape.size());
  std::uint64_t rest = (byte - address) / size_of(*dtype);
  for (const std::size_t axis : widest_first) {
    if (strides[axis] == 0) continue;
    index[axis] = std::min(rest / strides[axis], shape[axis] - 1);
    rest -= index[axis] * strides[axis];
  }
  return rest == 0 ? std::optional{index} : std::nullopt;
}

std::uint64_t Tensor::offset_of(std::uint64_t element) const {
  std::uint64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- != 0; element /= shape[axis])
    offset += element % shape[axis] * strides[axis];
  return offset * size_of(dtype.value());
}

bool Tensor::is_row_major() const {
  std::uint64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- != 0; expected *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  return true;
}

bool Tensor::is_possible() const {
  constexpr std::size_t kMostAxes = 64;
  if (address > kAddressLimit || shape.size() != strides.size() || shape.size() > kMostAxes) return false;
  std::uint64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 || shape[axis] > kAddressLimit / count ||
        (shape[axis] > 1 && strides[axis] > kLargestAllocation / (shape[axis] - 1)))
      return false;
    count *= shape[axis];
  }
  return true;
}

}  // namespace reprise::capture
