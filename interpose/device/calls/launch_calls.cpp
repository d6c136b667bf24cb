// PassThroughDevice: launches.

#include "device/pass_through_device.hpp"
#include "driver/attributes.hpp"
#include "driver/launch_limits.hpp"

namespace reprise::interpose {

// Our own view of access could be out of date, and the driver's word alone is not documented for every kind.
bool PassThroughDevice::can_reach(const Stream& stream, const capture::Allocation& allocation) {
  using capture::MemoryKind;
  if (allocation.array || allocation.kind == MemoryKind::graphics || allocation.kind == MemoryKind::managed_global)
    return false;
  const bool has_own_access = allocation.physical || allocation.kind == MemoryKind::pool;
  if (!is_host_writable(allocation.kind) && !has_own_access &&
      !contexts_.has_peer_access(*stream.context, allocation.context))
    return false;
  const ScopedContext scope{inner_, stream.scope};
  CUdeviceptr address = 0;
  unsigned access = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
  inner_.cuPointerGetAttribute(&address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, allocation.address);
  if (has_own_access) inner_.cuPointerGetAttribute(&access, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, allocation.address);
  return address == allocation.address && (!has_own_access || access != CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE);
}

void PassThroughDevice::add_roots(LaunchDetails& details, const Stream& stream, ByteView arguments) {
  virtual_memory_.adopt_orphans();
  allocations_.find_roots(details, arguments,
                          [&](const capture::Allocation& other) { return can_reach(stream, other); });
}

void PassThroughDevice::add_surroundings(LaunchDetails& details, const Stream& stream) {
  hooks_.follow_libraries();
  details.record.limits = contexts_.limits(*stream.context);
  if (contexts_.any_peers()) details.record.peers = true;
  textures_.attach(details, stream);
}

LaunchDetails PassThroughDevice::details_of(const LaunchRequest& request, const Stream& stream, const Kernel& kernel,
                                            Detail detail) {
  LaunchDetails details{describe_launch(request, stream, kernel)};
  // The rest serves replay, and would cost a log more than all else.
  if (detail == Detail::brief) return details;
  details.record.function_attributes = function_attributes(inner_, kernel);
  details.module = kernel.module;
  for (const auto& attribute : details.record.attributes)
    if (!is_known_launch_attribute(attribute.id)) observer_.unsupported(launch_attribute_name(attribute.id));
  virtual_memory_.adopt_orphans();
  if (detail == Detail::full || allocations_.may_lead_outside(details.record.arguments))
    add_roots(details, stream, details.record.arguments);
  add_surroundings(details, stream);
  return details;
}

// The kernel is not looked up as a launch's is, since that makes calls that a capture forbids.
void PassThroughDevice::note_node(CUgraph graph, CUgraphNode node) {
  NodeOrigin origin = observer_.node_made([&] {
    CUDA_KERNEL_NODE_PARAMS_v2 given{};
    if (inner_.cuGraphKernelNodeGetParams_v2(node, &given) != CUDA_SUCCESS || given.func == nullptr)
      return KernelArguments{};
    Kernel kernel;
    kernel.record.parameters = parameters_of(inner_, given.func);
    return KernelArguments{kernel.record.parameters,
                           copy_arguments(given.kernelParams, given.extra, kernel).value_or(Arguments{}).bytes};
  });
  if (origin.site || origin.tensors) node_origins_.add(graph, node, std::move(origin));
}

// After a launch has been captured, its node is the one that the stream's next will depend on.
void PassThroughDevice::note_captured_node(CUstream stream) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  if (inner_.cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, &nodes, &edges, &count) == CUDA_SUCCESS &&
      status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1)
    note_node(graph, *nodes);
}

[[gnu::noinline]] void PassThroughDevice::tell_of_launch(DefaultStream mode, const LaunchRequest& request,
                                                         DriverCall& call) {
  guarded([&] {
    // What goes into a stream that is being captured becomes a graph's node, and runs later or never.
    const auto stream = streams_.resolve(mode, request.stream);
    const auto kernel = stream ? code_.use_kernel(*stream->context, request.function) : nullptr;
    if (!stream && was_captured(mode, request.stream, call.run()))
      note_captured_node(explicit_handle(mode, request.stream));
    if (kernel == nullptr) {
      if (stream) observer_.stream_work(*stream, {}, call);
      if (stream && call.run() == CUDA_SUCCESS)
        observer_.unsupported("a launch of a kernel that the driver will not name");
      return;
    }
    const auto describe = [&](Detail detail) { return details_of(request, *stream, *kernel, detail); };
    observer_.launch({request.call, *stream, *kernel, std::cref(describe)}, call);
    if (call.run() == CUDA_SUCCESS) fast_path_.learn(*stream, request.function, *kernel, streams_);
  });
}

[[gnu::cold]] void PassThroughDevice::tell_of_refusal(DefaultStream mode, const LaunchRequest& request,
                                                      CUresult result) {
  guarded([&] {
    const auto stream = streams_.resolve(mode, request.stream);
    const auto kernel = stream ? code_.use_kernel(*stream->context, request.function) : nullptr;
    if (kernel == nullptr) return;
    const ScopedContext scope{inner_, stream->scope};
    const LaunchShape shape{request.grid, request.block, request.shared, request.attributes};
    if (const std::string limit = broken_limit(inner_, kernel->function, shape); !limit.empty())
      observer_.refused(*kernel, limit);
  });
  guarded([&] { observer_.called({request.call, result}); });
}

CUresult PassThroughDevice::launch(DefaultStream mode, const LaunchRequest& request, DriverCall call) {
  if (!fast_path_.launch(mode, request.stream, request.function, call)) tell_of_launch(mode, request, call);
  if (call.run() != CUDA_SUCCESS) tell_of_refusal(mode, request, call.run());
  return call.run();
}

CUresult PassThroughDevice::cuLaunchKernel(DefaultStream mode, CUfunction function, unsigned gx, unsigned gy,
                                           unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                           CUstream stream, void** parameters, void** extra) {
  return launch(
      mode, {__func__, function, {gx, gy, gz}, {bx, by, bz}, shared, stream, parameters, extra},
      REPRISE_FORWARD(cuLaunchKernel(mode, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra)));
}

CUresult PassThroughDevice::cuLaunchKernelEx(DefaultStream mode, const CUlaunchConfig* config, CUfunction function,
                                             void** parameters, void** extra) {
  if (config == nullptr || (config->attrs == nullptr && config->numAttrs != 0))
    return done(__func__, inner_.cuLaunchKernelEx(mode, config, function, parameters, extra), [] {});
  const LaunchRequest request{__func__,
                              function,
                              {config->gridDimX, config->gridDimY, config->gridDimZ},
                              {config->blockDimX, config->blockDimY, config->blockDimZ},
                              config->sharedMemBytes,
                              config->hStream,
                              parameters,
                              extra,
                              {config->attrs, config->numAttrs}};
  return launch(mode, request, REPRISE_FORWARD(cuLaunchKernelEx(mode, config, function, parameters, extra)));
}

CUresult PassThroughDevice::cuLaunchCooperativeKernel(DefaultStream mode, CUfunction function, unsigned gx, unsigned gy,
                                                      unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                                      unsigned shared, CUstream stream, void** parameters) {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  return launch(
      mode, {__func__, function, {gx, gy, gz}, {bx, by, bz}, shared, stream, parameters, nullptr, {&cooperative, 1}},
      REPRISE_FORWARD(cuLaunchCooperativeKernel(mode, function, gx, gy, gz, bx, by, bz, shared, stream, parameters)));
}

// One call, and a launch on each GPU: each is told of around the next, and the last around the call itself.
CUresult PassThroughDevice::cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                                                 unsigned flags) {
  const char* name = __func__;
  const std::function<CUresult(unsigned)> from = [&](unsigned index) {
    if (launches == nullptr || index == count)
      return inner_.cuLaunchCooperativeKernelMultiDevice(launches, count, flags);
    const CUDA_LAUNCH_PARAMS& one = launches[index];
    const LaunchRequest request{name,
                                one.function,
                                {one.gridDimX, one.gridDimY, one.gridDimZ},
                                {one.blockDimX, one.blockDimY, one.blockDimZ},
                                one.sharedMemBytes,
                                one.hStream,
                                one.kernelParams,
                                nullptr,
                                {},
                                "it is one part of a cooperative launch on several GPUs"};
    return launch(DefaultStream::legacy, request, DriverCall([&] { return from(index + 1); }));
  };
  return from(0);
}

// ---- The launch calls of CUDA 3, which take their block and arguments from earlier calls

CUresult PassThroughDevice::set_legacy(CUresult result, CUfunction function,
                                       const std::function<void(LegacyLaunch&)>& change) {
  guarded([&] {
    const std::lock_guard lock{legacy_mutex_};
    if (result == CUDA_SUCCESS) change(legacy_launches_[function]);
  });
  return result;
}

CUresult PassThroughDevice::set_legacy_argument(CUresult result, CUfunction function, int offset, ByteView bytes) {
  return set_legacy(result, function, [&](LegacyLaunch& legacy) {
    legacy.arguments.resize(std::max(legacy.arguments.size(), offset + bytes.size()));
    std::ranges::copy(bytes, legacy.arguments.begin() + offset);
  });
}

CUresult PassThroughDevice::cuFuncSetBlockShape(CUfunction function, int x, int y, int z) {
  return set_legacy(inner_.cuFuncSetBlockShape(function, x, y, z), function, [&](LegacyLaunch& legacy) {
    legacy.block = {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
  });
}

CUresult PassThroughDevice::cuFuncSetSharedSize(CUfunction function, unsigned size) {
  return set_legacy(inner_.cuFuncSetSharedSize(function, size), function,
                    [&](LegacyLaunch& legacy) { legacy.shared = size; });
}

CUresult PassThroughDevice::cuParamSetSize(CUfunction function, unsigned size) {
  return set_legacy(inner_.cuParamSetSize(function, size), function, [&](LegacyLaunch& legacy) { legacy.size = size; });
}

CUresult PassThroughDevice::cuParamSeti(CUfunction function, int offset, unsigned value) {
  return set_legacy_argument(inner_.cuParamSeti(function, offset, value), function, offset, object_bytes(value));
}

CUresult PassThroughDevice::cuParamSetf(CUfunction function, int offset, float value) {
  return set_legacy_argument(inner_.cuParamSetf(function, offset, value), function, offset, object_bytes(value));
}

CUresult PassThroughDevice::cuParamSetv(CUfunction function, int offset, void* bytes, unsigned size) {
  return set_legacy_argument(inner_.cuParamSetv(function, offset, bytes, size), function, offset,
                             {static_cast<const std::byte*>(bytes), size});
}

CUresult PassThroughDevice::launch_legacy(const char* name, CUfunction function, capture::Dimensions grid,
                                          CUstream stream, DriverCall call) {
  LegacyLaunch legacy;
  set_legacy(CUDA_SUCCESS, function, [&](LegacyLaunch& stored) {
    legacy = stored;
    legacy.arguments.resize(legacy.size);
  });
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, legacy.arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &legacy.size,
                   CU_LAUNCH_PARAM_END};
  return launch(DefaultStream::legacy, {name, function, grid, legacy.block, legacy.shared, stream, nullptr, extra},
                std::move(call));
}

REPRISE_THROUGH(cuLaunch, 1, launch_legacy, a0, {1, 1, 1}, nullptr)

CUresult PassThroughDevice::cuLaunchGrid(CUfunction function, int width, int height) {
  return launch_legacy(__func__, function, {static_cast<unsigned>(width), static_cast<unsigned>(height), 1}, nullptr,
                       REPRISE_FORWARD(cuLaunchGrid(function, width, height)));
}

CUresult PassThroughDevice::cuLaunchGridAsync(CUfunction function, int width, int height, CUstream stream) {
  return launch_legacy(__func__, function, {static_cast<unsigned>(width), static_cast<unsigned>(height), 1}, stream,
                       REPRISE_FORWARD(cuLaunchGridAsync(function, width, height, stream)));
}

}  // namespace reprise::interpose
