#pragma once

#include <vector>

#include "numeric/type_guess.hpp"

namespace reprise::numeric {

// An element is within it if |actual - expected| <= atol + rtol * |expected|, or if it is at most `ulp` steps away.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  std::uint64_t ulp = 0;
};

// How the elements of one buffer differ. The largest errors are over pairs of finite values.
struct ValueDifference {
  ElementType dtype = ElementType::bytes;
  Certainty certainty = Certainty::unknown;
  std::uint64_t element = 0;  // the first that differs, from the buffer's start
  std::string expected{};
  std::string actual{};
  std::uint64_t count = 0;
  std::uint64_t beyond_tolerance = 0;
  std::uint64_t undecided = 0;  // within the tolerance only if the type was guessed right
  double max_abs = 0;
  double max_rel = 0;  // where the expected value is not 0
  std::uint64_t max_ulp = 0;
  double max_expected = 0;  // in magnitude
  std::uint64_t new_nan = 0;
  std::uint64_t new_inf = 0;
  std::vector<std::uint64_t> histogram{};  // by the bit width of the distance in ULP
  std::uint64_t bytes = 0;                 // that differ in those elements
  double growth = 0;                       // the sum of their changes away from zero
  double squares = 0;
  REPRISE_FIELDS(dtype, certainty, element, expected, actual, count, beyond_tolerance, undecided, max_abs, max_rel,
                 max_ulp, max_expected, new_nan, new_inf, histogram)

  void merge(const ValueDifference& other);
};

// The same whole elements in two results, and before each.
struct Versions {
  ByteView expected_before;
  ByteView expected;
  ByteView actual_before;
  ByteView actual;
};

// Of the elements that differ, and that either result changed. Integers get a tolerance only if the user gave their
// type.
ValueDifference compare_values(const TypeGuess& guess, const std::optional<Tolerance>& tolerance,
                               const Versions& versions);

}  // namespace reprise::numeric
