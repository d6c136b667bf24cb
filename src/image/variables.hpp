#pragma once

// A module's __device__, __constant__ and __managed__ variables, vtables included.

#include <string>
#include <vector>

#include "image/fatbin.hpp"

namespace reprise::image {

enum class VariableKind { global, constant, managed };

struct Variable {
  std::string name;
  VariableKind kind;
  // Where the loader writes the address of a function.
  std::vector<std::uint64_t> function_offsets{};
};

// A name that occurs twice, as $str does under -rdc, is left out: the driver cannot be asked which is which.
std::vector<Variable> variables_of(const Code& code);
// Whether it calls malloc, and so may keep values in the device heap.
bool uses_heap(const Code& code);

}  // namespace reprise::image
