#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace reprise {

// Compiles PTX to a cubin with the compiler that the driver itself uses. `options` are ptxas options.
Bytes compile_ptx(std::string_view ptx, const std::vector<std::string>& options);

}  // namespace reprise
