#pragma once

// Looks for NaNs and infinities in a stretch of one buffer, whose type may be only a guess.

#include <functional>

#include "numeric/nonfinite.hpp"
#include "numeric/type_guess.hpp"

namespace reprise::analysis {

// How sure it is that some bits are a float's, the least first.
enum class Evidence {
  none,
  doubtful,
  plausible,  // it is sure if the launch was given floats
  sure,
};

struct NanMatch {
  Evidence evidence = Evidence::none;
  numeric::TypeGuess type{};
  std::uint64_t offset = 0;  // of the first, in the stretch
  std::string value{};
  bool is_nan = false;
  std::uint64_t count = 0;
};

// Every type in which look_in() may find something, whatever the guess comes to be.
numeric::TypeSet possible_types(const numeric::TypeHints& hints);
// Those in which it looks, once the guess is known.
numeric::TypeSet searched_types(const numeric::TypeHints& hints, const numeric::TypeGuess& guess);

// An element counts only if it differs from that of `read_earlier`, which is called when there is need.
NanMatch look_in(const numeric::TypeHints& hints, const numeric::TypeGuess& guess, numeric::NonFiniteKinds kinds,
                 ByteView values, const std::function<Bytes()>& read_earlier);

// The same for NaNs in bytes of which at most the type is known. The count is of all that are as sure as the surest.
NanMatch nans_in(ByteView bytes, std::optional<numeric::ElementType> type);

}  // namespace reprise::analysis
