#pragma once

// What a kernel's name says about the elements that one of its arguments leads to.

#include <optional>
#include <vector>

#include "numeric/element_type.hpp"

namespace reprise::numeric {

struct TypeHints {
  std::optional<ElementType> declared{};  // the parameter is a pointer to this
  std::vector<ElementType> mentioned{};   // the likeliest first; complex types by their parts
  bool is_complex = false;
  // The mentions come from the parameter's own type, or from a library whose names are known to tell.
  bool is_telling = false;
  bool has_structs = false;       // the parameter points to a type that is no number
  bool may_hold_others = false;   // what the launch wrote there, it may have reached through another pointer
  bool may_carry_floats = false;  // the declared integers are of a type in which programs move raw bytes
  bool has_no_floats = false;     // the kernel's name would say if it computed with any
  bool is_of_tensor = false;      // `declared` is what a framework says
};

// `parameter` is the type of the argument as the demangler spells it, or empty.
TypeHints type_hints(std::string_view kernel_name, std::string_view parameter);

// Whether the parameter is a pointer through which the kernel promises not to write.
bool points_to_const(std::string_view parameter);
// Whether it points to numbers, and so not to anything that holds a pointer.
bool points_to_number(std::string_view parameter);

// Whether the kernel does nothing but store a value that the host chose.
bool is_framework_fill(std::string_view symbol);

}  // namespace reprise::numeric
