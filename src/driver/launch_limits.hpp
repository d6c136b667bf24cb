#pragma once

// The driver refuses a launch with a bare error code. This finds the limit that the launch broke.

#include <array>
#include <span>

#include "driver/support.hpp"

namespace reprise {

struct LaunchShape {
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::uint32_t shared;
  std::span<const CUlaunchAttribute> attributes{};
};

std::optional<KernelResources> kernel_resources(Device& device, CUfunction function);

// On the GPU of the current context, with both numbers. Empty if it breaks none that reprise knows.
std::string broken_limit(Device& device, CUfunction function, const LaunchShape& shape);

}  // namespace reprise
