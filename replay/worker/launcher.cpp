#include "replay/worker/launcher.hpp"

#include <algorithm>

#include "driver/attributes.hpp"
#include "driver/launch_limits.hpp"
#include "replay/worker/small_kernels.hpp"

namespace reprise::replay {
namespace {

constexpr std::uint32_t kScratchWords = 1 << 20;

std::vector<CUlaunchAttribute> launch_attributes(const capture::Launch& launch) {
  std::vector<CUlaunchAttribute> attributes;
  for (const capture::LaunchAttribute& recorded : launch.attributes) {
    if (holds_handle(recorded.id)) continue;
    CUlaunchAttribute& attribute = attributes.emplace_back();
    std::memcpy(&attribute.id, &recorded.id, sizeof attribute.id);  // it may be newer than our cuda.h
    std::copy_n(recorded.value.begin(), std::min(recorded.value.size(), sizeof attribute.value),
                reinterpret_cast<std::byte*>(&attribute.value));
  }
  return attributes;
}

Bytes translated_arguments(const capture::Launch& launch, const WordSwap& functions) {
  Bytes arguments = launch.arguments;
  for (std::size_t at = 0; !functions.empty() && at + 8 <= arguments.size(); at += 8)
    if (const auto pair = functions.find(load<std::uint64_t>(arguments, at)); pair != functions.end())
      store(arguments, at, pair->second);
  return arguments;
}

void check_limits(const Gpu& gpu, CUresult result, std::string_view action, CUfunction function,
                  const LaunchShape& shape) {
  if (result == CUDA_SUCCESS) return;
  const std::string limit = broken_limit(gpu.device, function, shape);
  fail("cannot {}: {}{}", action, error_name(gpu.device, result), limit.empty() ? "" : ": " + limit);
}

}  // namespace

PreparedLaunch::PreparedLaunch(const Gpu& gpu, const capture::Kernel& kernel, const capture::Launch& launch,
                               const Modules::Function& function)
    : gpu_{gpu},
      launch_{launch},
      function_{function.handle},
      attributes_{launch_attributes(launch)},
      arguments_{translated_arguments(launch, function.module.functions)},
      size_{arguments_.size()} {
  // The driver reads each parameter at the size that the code gives it, whatever the capture says.
  arguments_.resize(2 * capture::kLargestArguments);
  parameters_.reserve(kernel.parameters.size());
  for (const capture::Parameter& parameter : kernel.parameters) parameters_.push_back(&arguments_[parameter.offset]);
}

CUresult PreparedLaunch::queue() {
  const capture::Dimensions& grid = launch_.grid;
  const capture::Dimensions& block = launch_.block;
  const CUlaunchConfig config{
      grid[0],  grid[1],        grid[2],     block[0],           block[1],
      block[2], launch_.shared, gpu_.stream, attributes_.data(), static_cast<unsigned>(attributes_.size())};
  void* buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size_,
                    CU_LAUNCH_PARAM_END};
  const bool packed = launch_.packed.value_or(false);
  return gpu_.device.cuLaunchKernelEx(&config, function_, packed ? nullptr : parameters_.data(),
                                      packed ? buffer : nullptr);
}

void PreparedLaunch::check(CUresult queued) const {
  check_limits(gpu_, queued, "launch the kernel", function_,
               {launch_.grid, launch_.block, launch_.shared, attributes_});
}

Launcher::Launcher(const Gpu& gpu, const snapshot::Scanner& scanner, bool is_profiled)
    : gpu_{gpu},
      scanner_{scanner},
      is_profiled_{is_profiled},
      scratch_{gpu.allocate(kScratchWords * sizeof(std::uint32_t))} {}

void Launcher::configure(const capture::Launch& launch, CUfunction function, bool is_as_recorded) {
  for (const auto& [id, value] : launch.limits) {
    if (id >= CU_LIMIT_MAX || (limits_.contains(id) && limits_[id] == value)) continue;
    gpu_.check(gpu_.device.cuCtxSetLimit(static_cast<CUlimit>(id), value),
               fmt::format("set the {} to {}", limit_name(id), value));
    limits_[id] = value;
  }
  for (const SettableAttribute& attribute : kSettableAttributes) {
    const auto recorded = std::ranges::find(launch.function_attributes, attribute.id, &capture::Setting::id);
    if (attribute.id == kFunctionSharedMemoryMode && recorded == launch.function_attributes.end() &&
        !has_mode_attributes(gpu_.device))
      continue;
    int wanted = recorded == launch.function_attributes.end() ? attribute.unset : static_cast<int>(recorded->value);
    int current = attribute.unset;
    gpu_.device.cuFuncGetAttribute(&current, attribute.id, function);
    // Other code has another default, and other geometry other needs.
    if (attribute.id == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && !is_as_recorded)
      wanted = std::max(current, static_cast<int>(launch.shared));
    // A node keeps its shared memory, although the program may have lowered the limit since.
    if (attribute.id == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && launch.graph)
      wanted = std::max(wanted, static_cast<int>(launch.shared));
    if (current != wanted)
      check_limits(gpu_, gpu_.device.cuFuncSetAttribute(function, attribute.id, wanted),
                   fmt::format("set the kernel's {} to {}", attribute.name, wanted), function,
                   {launch.grid, launch.block, launch.shared});
  }
}

void Launcher::write(const std::vector<Substitute>& substitutes) const {
  for (const Substitute& one : substitutes)
    gpu_.check(gpu_.device.cuMemcpyHtoDAsync_v2(one.address, one.bytes.data(), one.bytes.size(), gpu_.stream),
               "write a variable");
}

void Launcher::enter(const Modules::Function& function) {
  queue_entry(function);
  gpu_.synchronize("restore the module's variables");
}

void Launcher::queue_entry(const Modules::Function& function) {
  const LoadedModule& module = function.module;
  if (!module.functions.empty())
    scanner_.translate(gpu_.stream, module.to_loaded, static_cast<std::uint32_t>(module.functions.size()));
  std::vector<Substitute>& replaced = replaced_[&module] = function.variables.substitutes;
  std::erase_if(replaced, [](const Substitute& one) { return !one.is_undone; });
  for (Substitute& one : replaced)
    gpu_.check(gpu_.device.cuMemcpyDtoHAsync_v2(one.bytes.data(), one.address, one.bytes.size(), gpu_.stream),
               "read a variable");
  write(function.variables.substitutes);
  for (const LoadedModule::Constant& constant : module.constants)
    gpu_.check(gpu_.device.cuMemcpyDtoDAsync_v2(constant.loaded, constant.recorded, constant.size, gpu_.stream),
               "restore a __constant__ variable");
  for (const BoundReference& texture : module.textures) texture.fill(gpu_);
}

void Launcher::leave(const Modules::Function& function) const {
  const LoadedModule& module = function.module;
  if (const auto replaced = replaced_.find(&module); replaced != replaced_.end()) write(replaced->second);
  if (!module.functions.empty())
    scanner_.translate(gpu_.stream, module.to_recorded, static_cast<std::uint32_t>(module.functions.size()));
}

void Launcher::prepare_to_count() {
  if (tally_ != nullptr) return;
  total_ = gpu_.allocate(sizeof(std::uint64_t));
  tally_ = load_small_kernel(gpu_, "reprise_tally");
}

void Launcher::clear_count() const {
  gpu_.check(gpu_.device.cuMemsetD8Async(total_, 0, sizeof(std::uint64_t), gpu_.stream), "count launches");
}

void Launcher::count(std::uint64_t more) const {
  CUdeviceptr total = total_;
  void* pointers[] = {&total, &more};
  gpu_.check(gpu_.device.cuLaunchKernel(tally_, 1, 1, 1, 1, 1, 1, 0, gpu_.stream, pointers, nullptr), "count launches");
}

std::uint64_t Launcher::counted() const {
  std::uint64_t total = 0;
  gpu_.check(gpu_.device.cuMemcpyDtoH_v2(&total, total_, sizeof total), "count launches");
  return total;
}

void Launcher::compete(std::uint32_t seed) const {
  constexpr std::uint32_t kMostCycles = 400'000;
  scanner_.kernels().launch(gpu_.side_stream,
                            snapshot::CompeteParameters{reinterpret_cast<std::uint32_t*>(scratch_), kScratchWords,
                                                        philox({1, 0, 0, 0}, seed).x, kMostCycles});
}

void Launcher::launch(const capture::Kernel& kernel, const capture::Launch& launch,
                      const Modules::Function& function) const {
  PreparedLaunch prepared{gpu_, kernel, launch, function};
  // A profiler that waits for this sees none of reprise's own kernels.
  if (is_profiled_) gpu_.device.cuProfilerStart();
  const CUresult result = prepared.queue();
  if (is_profiled_) gpu_.device.cuProfilerStop();
  prepared.check(result);
}

}  // namespace reprise::replay
