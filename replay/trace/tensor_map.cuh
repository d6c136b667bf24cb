#pragma once

// Which bytes a load by the tensor memory accelerator reads. NVIDIA does not document the layout of a tensor map, so
// Tracer tests this against the driver before it trusts it.

#include "marks.cuh"

namespace reprise::trace {

// Dimension 0 is the one whose elements lie side by side.
class TensorMap {
 public:
  __device__ explicit TensorMap(const unsigned* words) : words_{words} {}

  __device__ Word base() const { return Word{words_[1]} << 32 | words_[0]; }
  __device__ unsigned rank() const { return (words_[2] >> 4 & 7) + 1; }
  // 0 for a type or an interleaving that is not known.
  __device__ unsigned element_size() const {
    constexpr Word kSizes = 0x28442884421;  // a digit for each type
    return (words_[2] >> 11 & 3) != 0 ? 0 : kSizes >> 4 * (words_[2] >> 7 & 15) & 15;
  }
  __device__ long long extent(unsigned dimension) const { return words_[8 + dimension] + 1LL; }
  __device__ Word stride(unsigned dimension) const {
    return (Word{words_[7] >> 4 * (dimension - 1) & 15} << 32 | words_[2 + dimension]) << 4;
  }
  __device__ unsigned step(unsigned dimension) const { return (words_[13] >> 3 * dimension & 7) + 1; }
  __device__ unsigned box(unsigned dimension) const {
    return (dimension == 0 ? words_[13] >> 24 : words_[14] >> 8 * (dimension - 1) & 255) + 1;
  }

  // The rest is of im2col, in which the dimensions between the first and the last share 16 bits.
  __device__ unsigned pixels() const { return (words_[15] & 1023) + 1; }
  __device__ unsigned spatial_bits() const { return 16 / (rank() - 2); }
  __device__ int corner(unsigned dimension, bool is_upper) const {
    const unsigned end = (is_upper ? 16 : 0) + spatial_bits() * dimension;
    return static_cast<int>(words_[14] << (32 - end)) >> (32 - spatial_bits());
  }

 private:
  const unsigned* words_;
};

// Calls visit(address, size) for the rows of the box from `first` on, `stride` apart. False if it cannot tell them.
template <class Visit>
__device__ bool each_row(const Box& box, unsigned first, unsigned stride, const Visit& visit) {
  constexpr unsigned kIm2col = 1;
  constexpr unsigned kMostRank = 5;
  const TensorMap map{box.map};
  const unsigned rank = map.rank();
  const bool is_im2col = box.mode == kIm2col;
  if (box.mode > kIm2col || map.element_size() == 0 || rank > kMostRank || (is_im2col && rank < 3)) return false;
  const long long start = box.at[0] < 0 ? 0 : box.at[0];
  const long long past = box.at[0] + static_cast<long long>(map.box(0));
  const long long end = past < map.extent(0) ? past : map.extent(0);

  unsigned rows = is_im2col ? map.pixels() : 1;
  for (unsigned d = 1; d < rank && !is_im2col; ++d) rows *= (map.box(d) + map.step(d) - 1) / map.step(d);
  for (unsigned row = first; row < rows && start < end; row += stride) {
    Word address = map.base() + start * map.element_size();
    bool is_inside = true;
    unsigned rest = row;  // the steps that are left for this dimension and the later ones
    for (unsigned d = 1; d < rank; ++d) {
      long long index = box.at[d];
      if (!is_im2col) {
        const unsigned count = (map.box(d) + map.step(d) - 1) / map.step(d);
        index += static_cast<long long>(rest % count) * map.step(d);
        rest /= count;
      } else if (d + 1 == rank) {
        index += rest;
      } else {
        // The first pass goes from the box's own place to the upper corner, and later ones from the lower corner.
        const long long last = map.extent(d) - 1 + map.corner(d, true);
        const auto steps_from = [&](long long from) {
          return from > last ? 1U : static_cast<unsigned>((last - from) / map.step(d)) + 1;
        };
        const unsigned to_edge = steps_from(index);
        const unsigned across = steps_from(map.corner(d, false));
        const bool wraps = rest >= to_edge;
        index = (wraps ? map.corner(d, false) : index) +
                static_cast<long long>(wraps ? (rest - to_edge) % across : rest) * map.step(d);
        index += box.offsets >> map.spatial_bits() * (d - 1) & ((1U << map.spatial_bits()) - 1);
        rest = wraps ? (rest - to_edge) / across + 1 : 0;
      }
      is_inside = is_inside && index >= 0 && index < map.extent(d);
      address += index * map.stride(d);
    }
    if (is_inside) visit(address, static_cast<Word>(end - start) * map.element_size());
  }
  return true;
}

}  // namespace reprise::trace
