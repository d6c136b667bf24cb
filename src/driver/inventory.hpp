#pragma once

// All that `reprise devices` says of the machine.

#include "base/json.hpp"
#include "driver/support.hpp"

namespace reprise {

// With the keys that docs/reference/json.md gives.
Json describe_gpu(Device& device, int number);
// A row for each GPU: which it can reach. Null stands for itself.
Json peer_access(Device& device, int count);
Json describe_versions(Device& device);

}  // namespace reprise
