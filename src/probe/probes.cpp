#include "probe/probes.hpp"

#include <algorithm>

#include "numeric/arithmetic.hpp"

namespace reprise::probe {
namespace {

using numeric::ElementType;

Probe probe_of_type(ElementType type) {
  const std::uint64_t all = sign_bit(type) - 1;
  const std::uint64_t nans = type == ElementType::f8e4m3 ? 1 : (std::uint64_t{1} << mantissa_bits(type)) - 1;
  const std::uint64_t in_each = UINT64_MAX / (2 * all + 1);
  return {0, all * in_each, nans * in_each, (nans + (type != ElementType::f8e4m3)) * in_each, 0, 0, 0, 0, 0, 0};
}

struct Runs {
  std::vector<std::uint64_t> starts;
  std::uint64_t size;
};

Runs runs_of(const capture::Tensor& tensor) {
  constexpr std::size_t kMostRuns = 4096;
  const std::uint64_t width = size_of(tensor.dtype.value());
  std::vector<std::pair<std::uint64_t, std::uint64_t>> axes;  // strides in bytes, and extents
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis)
    if (tensor.shape[axis] > 1) axes.emplace_back(tensor.strides[axis] * width, tensor.shape[axis]);
  std::ranges::sort(axes);
  std::uint64_t count = 1;
  auto apart = axes.end();
  for (; apart != axes.begin() && count * std::prev(apart)->second <= kMostRuns; --apart)
    count *= std::prev(apart)->second;

  Runs runs{{tensor.address}, width};
  auto axis = axes.begin();
  for (; axis != axes.end() && (axis < apart || axis->first <= runs.size); ++axis)
    runs.size += axis->first * (axis->second - 1);
  for (; axis != axes.end(); ++axis)
    for (std::size_t inner = runs.starts.size(), i = 0; i < inner * (axis->second - 1); ++i)
      runs.starts.push_back(runs.starts[i] + axis->first);
  return runs;
}

}  // namespace

std::vector<Probe> probes_for(const capture::Tensor& floats) {
  constexpr std::uint64_t kBlocks = 384;
  constexpr std::uint64_t kLargest = 1 << 30;
  const auto [starts, size] = runs_of(floats);
  const std::uint64_t step = std::min(round_up(size * starts.size() / kBlocks + 1, kChunkSize), kLargest);
  Probe probe = probe_of_type(part_of(floats.dtype.value()));
  std::vector<Probe> probes;
  for (const std::uint64_t start : starts) {
    for (std::uint64_t offset = 0; offset < size; offset += step) {
      std::tie(probe.address, probe.size) = std::pair{start + offset, std::min(step, size - offset)};
      probes.push_back(probe);
    }
  }
  return probes;
}

NanCount total_of(std::span<const Probe> finished) {
  NanCount total;
  for (const Probe& probe : finished) {
    total.hash = 31 * total.hash + probe.hash;
    total.has_inf |= probe.has_inf != 0;
    if (probe.nans == 0) continue;
    if (total.nans == 0) total.first = probe.address + probe.first;
    total.last = probe.address + probe.last;
    total.nans += probe.nans;
  }
  return total;
}

}  // namespace reprise::probe
