#include "driver/resources.hpp"

#include <cuda_occupancy.h>

#include <algorithm>

namespace reprise {

std::optional<Occupancy> occupancy_of(const BlockDemand& block, std::uint32_t architecture,
                                      const MultiprocessorResources& multiprocessor) {
  // The same on every architecture that reprise supports.
  constexpr int kMostThreads = 1024;
  constexpr int kMostRegisters = 255;
  constexpr std::size_t kSharedWithoutOptIn = 48 << 10;
  // The calculator works in ints, and these numbers may come from a file.
  constexpr std::uint32_t kLargest = 1 << 24;
  if (block.threads > kMostThreads || block.kernel.registers > kMostRegisters || multiprocessor.threads < kWarpSize ||
      std::max({multiprocessor.threads, multiprocessor.registers, multiprocessor.shared, block.kernel.shared,
                block.dynamic_shared}) > kLargest ||
      multiprocessor.reserved_shared >= multiprocessor.shared)
    return std::nullopt;

  cudaOccDeviceProp gpu;
  gpu.computeMajor = static_cast<int>(architecture / 10);
  gpu.computeMinor = static_cast<int>(architecture % 10);
  gpu.maxThreadsPerBlock = kMostThreads;
  gpu.maxThreadsPerMultiprocessor = static_cast<int>(multiprocessor.threads);
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = static_cast<int>(multiprocessor.registers);
  gpu.warpSize = kWarpSize;
  gpu.numSms = 1;
  gpu.sharedMemPerBlock = kSharedWithoutOptIn;
  gpu.sharedMemPerMultiprocessor = multiprocessor.shared;
  gpu.sharedMemPerBlockOptin = multiprocessor.shared - multiprocessor.reserved_shared;
  gpu.reservedSharedMemPerBlock = multiprocessor.reserved_shared;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = kMostThreads;
  kernel.numRegs = static_cast<int>(block.kernel.registers);
  kernel.sharedSizeBytes = block.kernel.shared;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = block.dynamic_shared;
  kernel.numBlockBarriers = 1;
  cudaOccDeviceState state;
  state.carveoutConfig = block.carveout;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, static_cast<int>(block.threads),
                                              block.dynamic_shared) != CUDA_OCC_SUCCESS)
    return std::nullopt;

  const auto blocks = static_cast<std::uint32_t>(result.activeBlocksPerMultiprocessor);
  const auto warps_of_block = static_cast<std::uint32_t>((block.threads + kWarpSize - 1) / kWarpSize);
  Occupancy occupancy{blocks, blocks * warps_of_block, multiprocessor.threads / kWarpSize, {}};
  for (const auto& [factor, name] : {std::pair{OCC_LIMIT_REGISTERS, "registers"},
                                     {OCC_LIMIT_SHARED_MEMORY, "shared memory"},
                                     {OCC_LIMIT_BLOCKS, "the number of blocks"},
                                     {OCC_LIMIT_WARPS, "the number of warps"}})
    if ((result.limitingFactors & factor) != 0) occupancy.limited_by.emplace_back(name);
  return occupancy;
}

}  // namespace reprise
