#pragma once

// What a kernel takes of a multiprocessor, what that has, and how many blocks it then holds.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

namespace reprise {

inline constexpr std::uint32_t kWarpSize = 32;

struct KernelResources {
  std::uint32_t registers = 0;  // of each thread
  std::uint32_t shared = 0;     // static, of each block
  std::uint32_t local = 0;      // of each thread
  REPRISE_FIELDS(registers, shared, local)
};

struct MultiprocessorResources {
  std::uint32_t threads = 0;
  std::uint32_t registers = 0;
  std::uint32_t shared = 0;
  std::uint32_t reserved_shared = 0;  // what the driver takes of that for each block
  REPRISE_FIELDS(threads, registers, shared, reserved_shared)
};

struct BlockDemand {
  KernelResources kernel;
  std::uint64_t threads = 0;
  std::uint32_t dynamic_shared = 0;
  int carveout = -1;  // the preferred share of shared memory, in percent
};

struct Occupancy {
  std::uint32_t blocks = 0;  // on one multiprocessor, as are the warps
  std::uint32_t warps = 0;
  std::uint32_t most_warps = 0;
  std::vector<std::string> limited_by;

  double fraction() const { return static_cast<double>(warps) / most_warps; }
};

// By the toolkit's calculator, which needs no GPU. Nothing for an architecture or a block that it does not know.
std::optional<Occupancy> occupancy_of(const BlockDemand& block, std::uint32_t architecture,
                                      const MultiprocessorResources& multiprocessor);

}  // namespace reprise
