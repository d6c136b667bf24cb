#pragma once

#include <string_view>

namespace reprise {

// Writes "reprise: <message>" to standard error.
void tell_user(std::string_view message);

}  // namespace reprise
