#pragma once

#include "numeric/element_type.hpp"

namespace reprise::numeric {

// Of some values. Each part of a complex number counts as one.
struct Statistics {
  std::uint64_t count = 0;
  std::uint64_t zeros = 0;
  std::uint64_t nan = 0;
  std::uint64_t inf = 0;
  std::uint64_t negative_inf = 0;
  // Of those that are finite.
  double min = 0;
  double max = 0;
  double mean = 0;
  REPRISE_FIELDS(count, zeros, nan, inf, negative_inf, min, max, mean)

  std::uint64_t finite() const { return count - nan - inf - negative_inf; }
  void merge(const Statistics& other);
};

// Of the whole elements in `values`. Unless `earlier` is empty, only of those that differ from it.
Statistics statistics_of(ElementType type, ByteView values, ByteView earlier = {});

}  // namespace reprise::numeric
