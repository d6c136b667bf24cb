#pragma once

// Whether bits that read as a NaN are one, where no type is stated. The elements at a fixed stride from them, their
// column, are the same member of an array of structs, or just their neighbours in a plain array.

#include "numeric/element_type.hpp"

namespace reprise::numeric {

// What the other elements of a column are. Of several strides, the last of these that any has counts.
enum class Column {
  mixed,
  integers,
  unknown,  // hardly any but zeros and the same bits again
  floats,
};

struct ColumnGuess {
  Column kind = Column::mixed;
  std::size_t stride = 0;
};

// Judges places in one stretch of memory by the elements that a launch changed there.
class Columns {
 public:
  // In an array of structs, a member that holds nothing else stays `unknown`, although the members beside it are
  // floats.
  Columns(ByteView before, ByteView after, bool has_structs)
      : before_{before}, after_{after}, has_structs_{has_structs} {}

  // Gives `unknown` once the stretch has taken too long.
  ColumnGuess around(ElementType type, std::size_t at, bool tries_strides);

 private:
  Column along(ElementType type, std::size_t at, std::size_t stride);

  ByteView before_;
  ByteView after_;
  bool has_structs_;
  std::int64_t steps_left_ = 1 << 23;
};

// Whether they are mostly floats of that type, of about one size.
bool are_floats(ElementType type, ByteView values);

}  // namespace reprise::numeric
