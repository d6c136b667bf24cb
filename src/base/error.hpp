#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace reprise {

// An error whose message is fit for the user: it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class Kind = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Kind{fmt::format(message, std::forward<Arguments>(arguments)...)};
}

}  // namespace reprise
