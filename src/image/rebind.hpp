#pragma once

// The driver gives a module's variables new addresses in every process, and recorded memory holds the old ones.
// Rebinding makes the code use the old ones.

#include <map>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace reprise::image {

using VariableAddresses = std::map<std::string, std::uint64_t, std::less<>>;

// Applies every relocation against one of these variables, and removes it so that the driver does not apply it again.
// Throws an Error at a type of relocation that it does not know.
void rebind(Bytes& cubin, const VariableAddresses& addresses);

// What this code does that makes its results depend on addresses that cannot be had again.
struct Hazards {
  bool device_heap = false;
  bool function_addresses_in_code = false;
  bool variables_in_mercury_code = false;  // under -rdc and -G; the driver may give those their new addresses
};
Hazards hazards_of(ByteView cubin);

}  // namespace reprise::image
