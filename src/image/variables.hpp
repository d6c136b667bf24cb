#pragma once

// A module's __device__, __constant__ and __managed__ variables, vtables included.

#include <map>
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

// Strings and tables that the compiler made. The program has no name for them, so they never change.
inline bool is_literal(std::string_view name) { return name.starts_with('$') || name.starts_with("__unnamed_"); }
inline bool is_virtual_table(std::string_view name) { return name.starts_with("_ZTV"); }

// A variable as its cubin has it, before the loader has put in any addresses.
struct InitialValue {
  std::uint64_t size = 0;
  Bytes bytes;  // without the zeros at its end, which may be gigabytes
  bool is_constant = false;

  bool is_zero() const { return bytes.empty(); }
  Bytes whole() const;
  bool operator==(const InitialValue&) const = default;
};
using InitialValues = std::map<std::string, InitialValue>;
InitialValues initial_values(ByteView cubin);

}  // namespace reprise::image
