// Launches.

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include "standin/code.hpp"

namespace standin {
namespace {

using reprise::Bytes;

bool is_named_by(const char* variable, const std::string& kernel) {
  const char* name = std::getenv(variable);
  return name != nullptr && kernel == name;
}

std::optional<Bytes> gather_arguments(const HostKernel& kernel, void** parameters, void** extra) {
  Bytes arguments(kernel.parameters.empty() ? 0 : kernel.parameters.back().first + kernel.parameters.back().second);
  if (arguments.empty()) return arguments;
  if ((parameters == nullptr) == (extra == nullptr)) return std::nullopt;
  if (extra != nullptr) {
    std::memcpy(arguments.data(), extra[1], std::min(arguments.size(), *static_cast<std::size_t*>(extra[3])));
    return arguments;
  }
  for (const auto& [offset, size] : kernel.parameters) std::memcpy(&arguments[offset], *parameters++, size);
  return arguments;
}

void run_side_by_side(const std::vector<unsigned>& blocks, const std::function<void(unsigned)>& run_block) {
  std::atomic<bool> has_faulted = false;
  {
    std::vector<std::jthread> threads;
    threads.reserve(blocks.size());
    for (const unsigned block : blocks)
      threads.emplace_back([&, block] {
        if (!run_guarded([&] { run_block(block); })) has_faulted = true;
      });
  }
  if (has_faulted) trap();
}

// Blocks run in a new order each time, as they do on a GPU. Kernels use only the x dimension.
Operation execution(const Function& function, Running shape, unsigned shared, Bytes arguments) {
  if (function.module->host->one_thread_blocks) shape.block_size = {1, 1, 1};
  std::vector<unsigned> blocks(is_named_by("STANDIN_BROKEN", function.name) ? 0 : shape.grid_size.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  if (!is_named_by("STANDIN_IN_ORDER", function.name))
    std::ranges::shuffle(blocks, std::minstd_rand{std::random_device{}()});
  const bool hangs = is_named_by("STANDIN_HANG", function.name);
  const bool is_side_by_side = is_named_by("STANDIN_SIDE_BY_SIDE", function.name);
  return [=, kernel = function.kernel, tile = std::make_shared<Bytes>(shared), values = std::move(arguments)] {
    if (hangs) std::this_thread::sleep_for(std::chrono::seconds{5});
    const auto run_block = [&](unsigned block) {
      running = shape;
      running.dynamic_shared = tile->data();
      running.is_side_by_side = is_side_by_side;
      running.block.x = block;
      if (!enter_block()) return;
      for (running.thread.x = 0; running.thread.x < shape.block_size.x; ++running.thread.x) kernel->run(values.data());
    };
    if (is_side_by_side) return run_side_by_side(blocks, std::cref(run_block));
    for (const unsigned block : blocks) run_block(block);
  };
}

}  // namespace

std::optional<Operation> prepare_launch(const CUlaunchConfig& config, CUfunction handle, void** parameters,
                                        void** extra, Context& context) {
  Function* function = function_for(handle, context);
  auto arguments = gather_arguments(*function->kernel, parameters, extra);
  const unsigned threads = config.blockDimX * config.blockDimY * config.blockDimZ;
  if (!arguments || config.gridDimX == 0 || threads == 0 || threads > 1024 || config.blockDimZ > 64 ||
      std::cmp_greater(config.sharedMemBytes, function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]))
    return std::nullopt;

  Running shape;
  shape.block_size = {config.blockDimX, config.blockDimY, config.blockDimZ};
  shape.grid_size = {config.gridDimX, config.gridDimY, config.gridDimZ};
  shape.module = function->module;
  std::tie(shape.patches, shape.patch_data) = std::tie(function->module->patches, function->patch_data);
  shape.stack_size = context.limits[CU_LIMIT_STACK_SIZE];
  for (const CUlaunchAttribute& attribute : std::span{config.attrs, config.numAttrs}) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) shape.cooperative = attribute.value.cooperative != 0;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) shape.cluster_size = attribute.value.clusterDim.x;
  }
  return execution(*function, shape, config.sharedMemBytes, std::move(*arguments));
}

}  // namespace standin

using namespace standin;

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters, void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return with_stream(config->hStream, [&](Stream& stream, Lock& lock) {
    if (handle == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    auto operation = prepare_launch(*config, handle, parameters, extra, *stream.context);
    if (!operation) return CUDA_ERROR_INVALID_VALUE;
    stream.microseconds += config->gridDimX;
    stream.capture ? capture_launch(*stream.capture, *config, handle, parameters, *stream.context)
                   : submit(stream, std::move(*operation));
    if (!stream.capture && is_named_by("STANDIN_AT_ONCE", function_for(handle, *stream.context)->name))
      await(stream, lock);
    return setting("CUDA_LAUNCH_BLOCKING", 0) != 0 && !stream.capture ? await(stream, lock) : CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra) {
  announce(__func__);
  const CUlaunchConfig config{gx, gy, gz, bx, by, bz, shared, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}

CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                             unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, per_thread(stream), parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                   unsigned bz, unsigned shared, CUstream stream, void** parameters) {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config{gx, gy, gz, bx, by, bz, shared, stream, &cooperative, 1};
  return cuLaunchKernelEx(&config, function, parameters, nullptr);
}

CUresult cuLaunchGrid(CUfunction handle, int width, int height) {
  Function& function = *reinterpret_cast<Function*>(handle);
  size_t size = function.arguments.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, function.arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  return cuLaunchKernel(handle, width, height, 1, function.block.x, function.block.y, function.block.z, 0, nullptr,
                        nullptr, extra);
}
