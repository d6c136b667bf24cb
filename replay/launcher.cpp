#include "replay/launcher.hpp"

#include <algorithm>

#include "driver/attributes.hpp"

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

}  // namespace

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
    int wanted = recorded == launch.function_attributes.end() ? attribute.unset : static_cast<int>(recorded->value);
    int current = attribute.unset;
    gpu_.device.cuFuncGetAttribute(&current, attribute.id, function);
    // Other code has another default, and other geometry other needs.
    if (attribute.id == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && !is_as_recorded)
      wanted = std::max(current, static_cast<int>(launch.shared));
    if (current != wanted)
      gpu_.check(gpu_.device.cuFuncSetAttribute(function, attribute.id, wanted),
                 fmt::format("set the kernel's {} to {}", attribute.name, wanted));
  }
}

void Launcher::write(const std::vector<LoadedModule::Table>& tables) const {
  for (const auto& [address, bytes] : tables)
    gpu_.check(gpu_.device.cuMemcpyHtoDAsync_v2(address, bytes.data(), bytes.size(), gpu_.stream),
               "write a table of virtual functions");
}

void Launcher::enter(const LoadedModule& module) {
  if (!module.functions.empty())
    scanner_.translate(gpu_.stream, module.to_loaded, static_cast<std::uint32_t>(module.functions.size()));
  replaced_tables_ = module.virtual_tables;
  for (auto& [address, bytes] : replaced_tables_)
    gpu_.check(gpu_.device.cuMemcpyDtoHAsync_v2(bytes.data(), address, bytes.size(), gpu_.stream),
               "read a table of virtual functions");
  write(module.virtual_tables);
  for (const LoadedModule::Constant& constant : module.constants)
    gpu_.check(gpu_.device.cuMemcpyDtoDAsync_v2(constant.loaded, constant.recorded, constant.size, gpu_.stream),
               "restore a __constant__ variable");
  gpu_.synchronize("restore the module's variables");
}

void Launcher::leave(const LoadedModule& module) const {
  write(replaced_tables_);
  if (!module.functions.empty())
    scanner_.translate(gpu_.stream, module.to_recorded, static_cast<std::uint32_t>(module.functions.size()));
}

void Launcher::compete(std::uint32_t seed) const {
  constexpr std::uint32_t kMostCycles = 400'000;
  scanner_.kernels().launch(gpu_.side_stream,
                            snapshot::CompeteParameters{reinterpret_cast<std::uint32_t*>(scratch_), kScratchWords,
                                                        philox({1, 0, 0, 0}, seed).x, kMostCycles});
}

void Launcher::launch(const capture::Kernel& kernel, const capture::Launch& launch,
                      const Modules::Function& function) const {
  std::vector<CUlaunchAttribute> attributes = launch_attributes(launch);
  const CUlaunchConfig config{
      launch.grid[0],  launch.grid[1], launch.grid[2], launch.block[0],   launch.block[1],
      launch.block[2], launch.shared,  gpu_.stream,    attributes.data(), static_cast<unsigned>(attributes.size())};
  Bytes arguments = translated_arguments(launch, function.module.functions);
  std::size_t size = arguments.size();
  // The driver reads each parameter at the size that the code gives it, whatever the capture says.
  arguments.resize(2 * capture::kLargestArguments);
  std::vector<void*> parameters;
  parameters.reserve(kernel.parameters.size());
  for (const capture::Parameter& parameter : kernel.parameters) parameters.push_back(&arguments[parameter.offset]);
  void* buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                    CU_LAUNCH_PARAM_END};
  const bool packed = launch.packed.value_or(false);
  // A profiler that waits for this sees none of reprise's own kernels.
  if (is_profiled_) gpu_.device.cuProfilerStart();
  const CUresult result = gpu_.device.cuLaunchKernelEx(&config, function.handle, packed ? nullptr : parameters.data(),
                                                       packed ? buffer : nullptr);
  if (is_profiled_) gpu_.device.cuProfilerStop();
  gpu_.check(result, "launch the kernel");
}

}  // namespace reprise::replay
