// PassThroughDevice: contexts, streams and events.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

CUresult PassThroughDevice::cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
  return done(__func__, inner_.cuDevicePrimaryCtxRetain(context, gpu),
              [&] { contexts_.retained_primary(gpu, *context); });
}

CUresult PassThroughDevice::end_context(const char* name, const Context* context, std::optional<CUdevice> primary_of,
                                        DriverCall call) {
  if (context != nullptr) guarded([&] { observer_.context_may_end(*context); });
  return done(name, call.run(), [&] {
    unsigned flags = 0;
    int active = 0;
    if (primary_of) inner_.cuDevicePrimaryCtxGetState(*primary_of, &flags, &active);
    if (context == nullptr || active != 0) return;
    contexts_.forget(*context);
    code_.context_ended(*context);
    observer_.context_ended(*context);
    allocations_.release_context(context->record.id);
  });
}

CUresult PassThroughDevice::cuDevicePrimaryCtxRelease(CUdevice gpu) {
  return end_context(__func__, contexts_.releasing_primary(gpu), gpu, REPRISE_FORWARD(cuDevicePrimaryCtxRelease(gpu)));
}

CUresult PassThroughDevice::cuDevicePrimaryCtxRelease_v2(CUdevice gpu) {
  return end_context(__func__, contexts_.releasing_primary(gpu), gpu,
                     REPRISE_FORWARD(cuDevicePrimaryCtxRelease_v2(gpu)));
}

CUresult PassThroughDevice::cuDevicePrimaryCtxReset(CUdevice gpu) {
  return end_context(__func__, contexts_.primary(gpu), {}, REPRISE_FORWARD(cuDevicePrimaryCtxReset(gpu)));
}

CUresult PassThroughDevice::cuDevicePrimaryCtxReset_v2(CUdevice gpu) {
  return end_context(__func__, contexts_.primary(gpu), {}, REPRISE_FORWARD(cuDevicePrimaryCtxReset_v2(gpu)));
}

CUresult PassThroughDevice::cuCtxDestroy(CUcontext context) {
  return end_context(__func__, contexts_.known(context), {}, REPRISE_FORWARD(cuCtxDestroy(context)));
}

CUresult PassThroughDevice::cuCtxDestroy_v2(CUcontext context) {
  return end_context(__func__, contexts_.known(context), {}, REPRISE_FORWARD(cuCtxDestroy_v2(context)));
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

CUresult PassThroughDevice::destroy_stream(const char* name, CUstream stream, DriverCall call) {
  guarded([&] {
    if (const auto resolved = streams_.resolve(DefaultStream::legacy, stream)) observer_.stream_closing(resolved);
  });
  // Forgotten first, since another thread may be given the handle as soon as the driver is done with it.
  const std::uint32_t number = streams_.number(DefaultStream::legacy, stream);
  streams_.forget(stream);
  guarded([&] { observer_.called({name, call.run(), number}); });
  return call.run();
}

CUresult PassThroughDevice::cuStreamDestroy(CUstream stream) {
  return destroy_stream(__func__, stream, REPRISE_FORWARD(cuStreamDestroy(stream)));
}

CUresult PassThroughDevice::cuStreamDestroy_v2(CUstream stream) {
  return destroy_stream(__func__, stream, REPRISE_FORWARD(cuStreamDestroy_v2(stream)));
}

CUresult PassThroughDevice::destroy_event(const char* name, CUevent event, DriverCall call) {
  const std::uint32_t number = events_.number(event);
  events_.forget(event);
  guarded([&] { observer_.called({name, call.run(), {}, number}); });
  return call.run();
}

CUresult PassThroughDevice::cuEventDestroy(CUevent event) {
  return destroy_event(__func__, event, REPRISE_FORWARD(cuEventDestroy(event)));
}

CUresult PassThroughDevice::cuEventDestroy_v2(CUevent event) {
  return destroy_event(__func__, event, REPRISE_FORWARD(cuEventDestroy_v2(event)));
}

CUresult PassThroughDevice::cuStreamWaitEvent(DefaultStream mode, CUstream stream, CUevent event, unsigned flags) {
  // Waiting for a captured event draws the stream into the capture.
  guarded([&] {
    if (!streams_.any_capture()) return;
    if (const auto resolved = streams_.resolve(mode, stream)) observer_.stream_closing(resolved);
  });
  return routine(__func__, Role::LOGGED, mode, {stream, event},
                 REPRISE_FORWARD(cuStreamWaitEvent(mode, stream, event, flags)));
}

CUresult PassThroughDevice::begin_capture(const char* name, DriverCall call) {
  streams_.capture_beginning();
  guarded([&] { observer_.stream_closing(std::nullopt); });
  if (call.run() != CUDA_SUCCESS) streams_.capture_over();
  return done(name, call.run(), [] {});
}

CUresult PassThroughDevice::cuStreamBeginCapture(DefaultStream mode, CUstream stream) {
  return begin_capture(__func__, REPRISE_FORWARD(cuStreamBeginCapture(mode, stream)));
}

CUresult PassThroughDevice::cuStreamBeginCapture_v2(DefaultStream mode, CUstream stream, CUstreamCaptureMode kind) {
  return begin_capture(__func__, REPRISE_FORWARD(cuStreamBeginCapture_v2(mode, stream, kind)));
}

CUresult PassThroughDevice::cuStreamBeginCaptureToGraph(DefaultStream mode, CUstream stream, CUgraph graph,
                                                        const CUgraphNode* nodes, const CUgraphEdgeData* edges,
                                                        std::size_t count, CUstreamCaptureMode kind) {
  return begin_capture(__func__,
                       REPRISE_FORWARD(cuStreamBeginCaptureToGraph(mode, stream, graph, nodes, edges, count, kind)));
}

CUresult PassThroughDevice::cuStreamEndCapture(DefaultStream mode, CUstream stream, CUgraph* graph) {
  const CUresult result = inner_.cuStreamEndCapture(mode, stream, graph);
  // After other errors the capture may still be open. Counting one too many only costs a question for each launch.
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) streams_.capture_over();
  return done(__func__, result, [] {});
}

}  // namespace reprise::interpose
