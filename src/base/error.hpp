#pragma once

#include <fmt/core.h>

#include <utility>

#include "reprise/error.hpp"

namespace reprise {

template <class Kind = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Kind{fmt::format(message, std::forward<Arguments>(arguments)...)};
}

}  // namespace reprise
