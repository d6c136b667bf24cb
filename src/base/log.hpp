#pragma once

#include <fmt/core.h>

namespace reprise {

// Writes "reprise: <message>" to standard error.
void tell_user(std::string_view message);

// Under REPRISE_LOG=debug, writes the message with the time, the process and the thread.
void write_debug(fmt::string_view format, fmt::format_args arguments);
template <class... Arguments>
void log_debug(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  write_debug(format, fmt::make_format_args(arguments...));
}

}  // namespace reprise
