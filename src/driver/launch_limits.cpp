#include "driver/launch_limits.hpp"

#include <algorithm>

#include "base/quantity.hpp"

namespace reprise {
namespace {

constexpr std::string_view kAxes = "xyz";

class Limits {
 public:
  Limits(Device& device, CUfunction function, const LaunchShape& shape)
      : device_{device}, function_{function}, shape_{shape} {
    check(device, device.cuCtxGetDevice(&gpu_), "find the GPU");
  }

  std::string of_dimensions() const {
    for (const auto& [what, sizes, first] : {std::tuple{"block", shape_.block, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X},
                                             {"grid", shape_.grid, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X}}) {
      for (std::size_t axis = 0; axis < kAxes.size(); ++axis) {
        const std::uint32_t most = of_gpu(static_cast<CUdevice_attribute>(first + axis));
        if (sizes.at(axis) == 0) return fmt::format("the {}'s {} is 0, and the least is 1", what, kAxes[axis]);
        if (sizes.at(axis) > most)
          return fmt::format("the {}'s {} is {}, and the GPU allows {}", what, kAxes[axis], sizes.at(axis), most);
      }
    }
    return {};
  }

  std::string of_threads() const {
    if (const std::uint32_t most = of_gpu(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK); threads() > most)
      return fmt::format("the block has {} threads, and the GPU allows {}", threads(), most);
    const std::uint32_t most = of_kernel(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    if (threads() <= most) return {};
    const std::uint32_t registers = of_kernel(CU_FUNC_ATTRIBUTE_NUM_REGS);
    const auto fit = occupancy({{registers}, threads()});
    return fmt::format("the block has {} threads, and this kernel allows {}, {}", threads(), most,
                       fit && fit->blocks == 0 ? fmt::format("since each takes {} of a block's {} registers", registers,
                                                             of_gpu(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK))
                                               : "by its launch bounds");
  }

  std::string of_shared_memory() const {
    const std::uint64_t fixed = of_kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    if (const auto most = of_gpu(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN); fixed + shape_.shared > most)
      return fmt::format("the block has {} bytes of shared memory, {} of them dynamic, and the GPU allows {}",
                         fixed + shape_.shared, shape_.shared, most);
    if (const auto most = of_kernel(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES); shape_.shared > most)
      return fmt::format(
          "the block has {} bytes of dynamic shared memory, and this kernel is set to allow {}; raise its "
          "cudaFuncAttributeMaxDynamicSharedMemorySize",
          shape_.shared, most);
    return {};
  }

  std::string of_cluster() const {
    constexpr std::uint64_t kMostPortable = 8;
    std::array cluster{of_kernel(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                       of_kernel(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                       of_kernel(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
    if (const auto* given = attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION))
      cluster = {given->clusterDim.x, given->clusterDim.y, given->clusterDim.z};
    for (std::size_t axis = 0; axis < kAxes.size(); ++axis)
      if (cluster.at(axis) != 0 && shape_.grid.at(axis) % cluster.at(axis) != 0)
        return fmt::format("the grid's {} is {}, which is no multiple of the cluster's {}", kAxes[axis],
                           shape_.grid.at(axis), cluster.at(axis));
    if (product(cluster) <= kMostPortable || of_kernel(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) != 0)
      return {};
    return fmt::format(
        "the cluster has {} blocks, and {} are allowed without "
        "cudaFuncAttributeNonPortableClusterSizeAllowed",
        product(cluster), kMostPortable);
  }

  std::string of_cooperation() const {
    const auto* given = attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    if (given == nullptr || given->cooperative == 0) return {};
    const auto fit =
        occupancy({kernel_resources(device_, function_).value_or(KernelResources{}), threads(), shape_.shared});
    const std::uint64_t most =
        fit ? std::uint64_t{fit->blocks} * of_gpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) : UINT64_MAX;
    if (product(shape_.grid) <= most) return {};
    return fmt::format("the cooperative grid has {} blocks, and the GPU holds {} of them at once", product(shape_.grid),
                       most);
  }

 private:
  std::uint64_t threads() const { return product(shape_.block); }
  std::uint32_t of_gpu(CUdevice_attribute which) const { return gpu_attribute(device_, gpu_, which); }

  std::uint32_t of_kernel(CUfunction_attribute which) const {
    int value = 0;
    check(device_, device_.cuFuncGetAttribute(&value, which, function_), "read the kernel's attributes");
    return static_cast<std::uint32_t>(value);
  }

  const CUlaunchAttributeValue* attribute(CUlaunchAttributeID id) const {
    const auto found = std::ranges::find(shape_.attributes, id, &CUlaunchAttribute::id);
    return found == shape_.attributes.end() ? nullptr : &found->value;
  }

  std::optional<Occupancy> occupancy(const BlockDemand& block) const {
    const GpuProperties gpu = gpu_properties(device_, gpu_);
    return occupancy_of(block, gpu.architecture, gpu.multiprocessor);
  }

  Device& device_;
  CUfunction function_;
  const LaunchShape& shape_;
  CUdevice gpu_ = 0;
};

}  // namespace

std::optional<KernelResources> kernel_resources(Device& device, CUfunction function) {
  KernelResources resources;
  for (const auto& [value, which] : {std::pair{&resources.registers, CU_FUNC_ATTRIBUTE_NUM_REGS},
                                     {&resources.shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
                                     {&resources.local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES}})
    if (device.cuFuncGetAttribute(reinterpret_cast<int*>(value), which, function) != CUDA_SUCCESS) return std::nullopt;
  return resources;
}

std::string broken_limit(Device& device, CUfunction function, const LaunchShape& shape) {
  try {
    const Limits limits{device, function, shape};
    for (const auto look : {&Limits::of_dimensions, &Limits::of_threads, &Limits::of_shared_memory, &Limits::of_cluster,
                            &Limits::of_cooperation})
      if (std::string broken = (limits.*look)(); !broken.empty()) return broken;
  } catch (const DriverError&) {
    // After a fault every call fails, and no limit is to blame.
  }
  return {};
}

}  // namespace reprise
