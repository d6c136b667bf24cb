#pragma once

#include "numeric/type_hints.hpp"

namespace reprise::numeric {

// Where a type comes from, the surest first.
enum class Certainty { given, tensor, signature, name, values, unknown };
constexpr std::array<std::string_view, 6> enum_names(Certainty /*unused*/) {
  return {"given", "tensor", "signature", "name", "values", "unknown"};
}

struct TypeGuess {
  ElementType type = ElementType::bytes;
  Certainty certainty = Certainty::unknown;
  bool could_be_integers = true;

  bool is_stated() const { return certainty <= Certainty::signature; }
};

// Some of a buffer's bytes, in groups of 8 that lie at multiples of 8 from its start.
struct Sample {
  Bytes bytes;
  std::size_t known = 0;      // the bytes after these may belong to something else
  std::uint64_t address = 0;  // of the buffer, whose alignment rules types out
};

// A declared type stands. Otherwise it is the type under which the sample has the shortest description, with a
// discount for those that the name mentions.
TypeGuess guess_type(const TypeHints& hints, const Sample& sample);

}  // namespace reprise::numeric
