#pragma once

// Quick tests for NaNs and infinities in bytes whose type may not be known.

#include <bitset>
#include <cmath>
#include <vector>

#include "numeric/element_type.hpp"

namespace reprise::numeric {

struct NonFiniteKinds {
  bool nan = false;
  bool inf = false;
  bool negative_inf = false;

  bool holds(double value) const {
    return std::isnan(value) ? nan : std::isinf(value) && (value > 0 ? inf : negative_inf);
  }
};

// Of float types that are not complex.
using TypeSet = std::bitset<static_cast<std::size_t>(ElementType::c128)>;
// A complex type stands for its parts. Those that are not floats are left out.
TypeSet type_set(const std::vector<ElementType>& types);
// Those whose size does not divide the offset.
TypeSet misaligned_types(std::uint64_t offset);

// It may also say yes to an infinity of the other sign.
bool may_hold(ElementType type, NonFiniteKinds kinds, ByteView bytes);
TypeSet types_that_may_hold(NonFiniteKinds kinds, ByteView bytes);

}  // namespace reprise::numeric
