#include "describe/launch_checks.hpp"

#include <fmt/format.h>

#include "base/quantity.hpp"
#include "driver/cuda_api.hpp"

namespace reprise::describe {
namespace {

struct Checks {
  std::optional<KernelResources> resources;
  std::optional<Occupancy> occupancy{};
  Lines advice{};
};

Checks checks_of(const capture::Process& process, const capture::Launch& launch) {
  Checks checks{process.kernel(launch).resources};
  if (!launch.opaque.empty()) return checks;
  const capture::Context& gpu = process.context(launch);
  const std::uint64_t threads = product(launch.block);
  const std::uint64_t blocks = product(launch.grid);
  if (checks.resources && gpu.multiprocessor) {
    BlockDemand block{*checks.resources, threads, launch.shared};
    for (const auto& [id, value] : launch.function_attributes)
      if (id == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) block.carveout = static_cast<int>(value);
    checks.occupancy = occupancy_of(block, gpu.architecture, *gpu.multiprocessor);
  }

  // A launch of one warp or less is a scalar job, which no geometry would speed up.
  const bool is_parallel = blocks > 1 || threads > kWarpSize;
  if (is_parallel && threads % kWarpSize != 0)
    checks.advice.push_back(
        fmt::format("a block of {} leaves {} of its last warp's {} lanes idle; use a multiple of {}",
                    counted(threads, "thread"), kWarpSize - threads % kWarpSize, kWarpSize, kWarpSize));
  if (is_parallel && blocks < gpu.multiprocessors)
    checks.advice.push_back(
        fmt::format("a grid of {} leaves {} of the GPU's {} multiprocessors idle; if it is slow, use more blocks",
                    counted(blocks, "block"), gpu.multiprocessors - blocks, gpu.multiprocessors));
  if (checks.resources && checks.resources->local != 0)
    checks.advice.push_back(
        fmt::format("each thread has {} of local memory, for spilled registers or a stack; nvcc -Xptxas -v tells which",
                    format_size(checks.resources->local)));
  return checks;
}

}  // namespace

Lines resource_lines(const capture::Process& process, const capture::Launch& launch) {
  const auto [resources, occupancy, advice] = checks_of(process, launch);
  Lines lines;
  if (resources)
    lines.push_back(fmt::format("resources   {} and {} of local memory a thread, {} of static shared memory a block",
                                counted(resources->registers, "register"), format_size(resources->local),
                                format_size(resources->shared)));
  if (occupancy) {
    lines.push_back(fmt::format("occupancy   at most {:.0f}%: {} on a multiprocessor, with {} of its {} warps",
                                100 * occupancy->fraction(), counted(occupancy->blocks, "block"), occupancy->warps,
                                occupancy->most_warps));
    if (occupancy->warps < occupancy->most_warps)
      lines.back() += fmt::format("; limited by {}", fmt::join(occupancy->limited_by, " and "));
  }
  for (const std::string& line : advice) lines.push_back("advice      " + line);
  return lines;
}

Json resources_json(const capture::Process& process, const capture::Launch& launch) {
  const auto [resources, occupancy, advice] = checks_of(process, launch);
  return {{"resources", encode(resources)},
          {"occupancy", occupancy ? Json{{"fraction", occupancy->fraction()},
                                         {"blocks", occupancy->blocks},
                                         {"warps", occupancy->warps},
                                         {"limited_by", occupancy->limited_by}}
                                  : Json{}},
          {"advice", advice}};
}

}  // namespace reprise::describe
