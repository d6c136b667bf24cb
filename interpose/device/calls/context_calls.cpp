// PassThroughDevice: contexts.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

// With one connection, all streams share a queue, where a snapshot that waits for its kernel holds up every other
// stream, and no watchdog can help. The driver reads the variable only here, so the program never sees it changed.
CUresult PassThroughDevice::cuInit(unsigned flags) {
  static constexpr const char* kConnections = "CUDA_DEVICE_MAX_CONNECTIONS";
  static constexpr int kDefault = 8;
  std::optional<CUresult> result;
  std::call_once(initialised_, [&] {
    const char* text = std::getenv(kConnections);
    if (text == nullptr || std::strtol(text, nullptr, 10) >= kDefault || !observer_.queues_own_work()) return;
    const std::string chosen = text;
    setenv(kConnections, std::to_string(kDefault).c_str(), 1);
    result = inner_.cuInit(flags);
    setenv(kConnections, chosen.c_str(), 1);
  });
  return result ? *result : inner_.cuInit(flags);
}

REPRISE_AFTER(cuDevicePrimaryCtxRetain, 2, contexts_.retained_primary(a1, *a0))

CUresult PassThroughDevice::end_context(const char* name, const Context* context, const std::function<bool()>& lives_on,
                                        DriverCall call) {
  if (context != nullptr) {
    guarded([&] {
      allocations_.drop_views();
      observer_.context_may_end(*context);
    });
  }
  return done(name, call.run(), [&] {
    if (context == nullptr || (lives_on && lives_on())) return;
    fast_path_.forget_kernels();
    contexts_.forget(*context);
    code_.context_ended(*context);
    graphs_.context_ended(*context);
    observer_.context_ended(*context);
    textures_.context_ended(*context);
    allocations_.release_context(context->record.id);
    virtual_memory_.context_ended(*context);
  });
}

CUresult PassThroughDevice::release_primary(const char* name, CUdevice gpu, DriverCall call) {
  const auto is_active = [&] {
    unsigned flags = 0;
    int active = 0;
    inner_.cuDevicePrimaryCtxGetState(gpu, &flags, &active);
    return active != 0;
  };
  return end_context(name, contexts_.releasing_primary(gpu), is_active, std::move(call));
}

REPRISE_THROUGH(cuDevicePrimaryCtxRelease, 1, release_primary, a0)
REPRISE_THROUGH(cuDevicePrimaryCtxRelease_v2, 1, release_primary, a0)
REPRISE_THROUGH(cuDevicePrimaryCtxReset, 1, end_context, contexts_.primary(a0), {})
REPRISE_THROUGH(cuDevicePrimaryCtxReset_v2, 1, end_context, contexts_.primary(a0), {})
REPRISE_THROUGH(cuCtxDestroy, 1, end_context, contexts_.known(a0), {})
REPRISE_THROUGH(cuCtxDestroy_v2, 1, end_context, contexts_.known(a0), {})

// It destroys the context when nothing else is attached, and the context is then no longer current.
CUresult PassThroughDevice::cuCtxDetach(CUcontext context) {
  const auto is_current = [&] {
    CUcontext current = nullptr;
    return inner_.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == context;
  };
  return end_context(__func__, contexts_.known(context), is_current, REPRISE_FORWARD(cuCtxDetach(context)));
}

CUresult PassThroughDevice::cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc resources, CUdevice gpu,
                                             unsigned flags) {
  return done(__func__, inner_.cuGreenCtxCreate(green, resources, gpu, flags), [&] {
    CUcontext handle = nullptr;
    check(inner_, inner_.cuCtxFromGreenCtx(&handle, *green), "find a green context's handle");
    contexts_.green_created(handle, gpu);
  });
}

CUresult PassThroughDevice::cuGreenCtxDestroy(CUgreenCtx green) {
  CUcontext handle = nullptr;
  std::optional<CUdevice> gpu;
  if (green != nullptr && inner_.cuCtxFromGreenCtx(&handle, green) == CUDA_SUCCESS)
    gpu = contexts_.green_ending(handle);
  if (!gpu) return done(__func__, inner_.cuGreenCtxDestroy(green), [] {});
  // Its streams go with it, and snapshots may be queued on them.
  guarded([&] {
    observer_.stream_closing(std::nullopt);
    if (const Context* context = contexts_.primary(*gpu)) observer_.context_may_end(*context);
  });
  return release_primary(__func__, *gpu, REPRISE_FORWARD(cuGreenCtxDestroy(green)));
}

void PassThroughDevice::set_peer_access(CUcontext peer, bool enabled) {
  const Context* from = contexts_.use_current();
  const Context* to = contexts_.use(peer);
  if (from != nullptr && to != nullptr) contexts_.set_peer_access(*from, *to, enabled);
}

REPRISE_AFTER(cuCtxEnablePeerAccess, 2, set_peer_access(a0, true))

CUresult PassThroughDevice::cuCtxDisablePeerAccess(CUcontext peer) {
  guarded([&] { allocations_.drop_views(); });
  return done(__func__, inner_.cuCtxDisablePeerAccess(peer), [&] { set_peer_access(peer, false); });
}

CUresult PassThroughDevice::cuCtxSetLimit(CUlimit limit, std::size_t value) {
  return done(__func__, inner_.cuCtxSetLimit(limit, value), [&] {
    if (const Context* context = contexts_.use_current()) contexts_.set_limit(*context, limit, value);
  });
}

CUresult PassThroughDevice::cuProfilerStart() {
  guarded([&] { observer_.profiler_range(true); });
  return done(__func__, inner_.cuProfilerStart(), [] {});
}

CUresult PassThroughDevice::cuProfilerStop() {
  guarded([&] { observer_.profiler_range(false); });
  return done(__func__, inner_.cuProfilerStop(), [] {});
}

}  // namespace reprise::interpose
