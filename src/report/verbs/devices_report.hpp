#pragma once

#include "base/json.hpp"

namespace reprise::report {

// Both take the object that `reprise devices --json` prints.
void print_devices(const Json& machine);
void print_devices_briefly(const Json& machine);

}  // namespace reprise::report
