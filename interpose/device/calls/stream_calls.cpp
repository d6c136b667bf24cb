// PassThroughDevice: streams, events and stream capture.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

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

void PassThroughDevice::tell_of_stream(DefaultStream mode, CUstream stream,
                                       const std::function<void(const Stream&)>& tell) {
  guarded([&] {
    if (!observer_.takes_snapshots()) return;
    if (const auto resolved = streams_.resolve(mode, stream)) tell(*resolved);
  });
}

CUresult PassThroughDevice::record_event(const char* name, DefaultStream mode, CUevent event, CUstream stream,
                                         DriverCall call) {
  tell_of_stream(mode, stream, [&](const Stream& resolved) { observer_.event_recording(resolved, event); });
  return routine(name, Role::LOGGED, mode, {stream, event}, std::move(call));
}

CUresult PassThroughDevice::cuEventRecord(DefaultStream mode, CUevent event, CUstream stream) {
  return record_event(__func__, mode, event, stream, REPRISE_FORWARD(cuEventRecord(mode, event, stream)));
}

CUresult PassThroughDevice::cuEventRecordWithFlags(DefaultStream mode, CUevent event, CUstream stream, unsigned flags) {
  return record_event(__func__, mode, event, stream,
                      REPRISE_FORWARD(cuEventRecordWithFlags(mode, event, stream, flags)));
}

CUresult PassThroughDevice::cuStreamWaitEvent(DefaultStream mode, CUstream stream, CUevent event, unsigned flags) {
  tell_of_stream(mode, stream, [&](const Stream& resolved) {
    // Waiting for a captured event draws the stream into the capture.
    if (streams_.any_capture()) observer_.stream_closing(resolved);
    observer_.event_awaiting(resolved, event);
  });
  return routine(__func__, Role::LOGGED, mode, {stream, event},
                 REPRISE_FORWARD(cuStreamWaitEvent(mode, stream, event, flags)));
}

CUresult PassThroughDevice::context_event(const char* name, CUcontext scope, EventNode use, DriverCall call) {
  guarded([&] {
    if (scope == nullptr) inner_.cuCtxGetCurrent(&scope);
    const Context* context = observer_.takes_snapshots() ? contexts_.use(scope) : nullptr;
    if (context == nullptr) return;
    use.waits ? observer_.context_event_awaiting(*context, scope, use.event)
              : observer_.context_event_recording(*context, scope, use.event);
  });
  return routine(name, Role::LOGGED, std::nullopt, {std::nullopt, use.event}, std::move(call));
}

CUcontext PassThroughDevice::scope_of(CUgreenCtx green) {
  CUcontext scope = nullptr;
  if (green != nullptr) inner_.cuCtxFromGreenCtx(&scope, green);
  return scope;
}

CUresult PassThroughDevice::cuCtxRecordEvent(CUcontext context, CUevent event) {
  return context_event(__func__, context, {event, false}, REPRISE_FORWARD(cuCtxRecordEvent(context, event)));
}

CUresult PassThroughDevice::cuCtxWaitEvent(CUcontext context, CUevent event) {
  return context_event(__func__, context, {event, true}, REPRISE_FORWARD(cuCtxWaitEvent(context, event)));
}

CUresult PassThroughDevice::cuGreenCtxRecordEvent(CUgreenCtx green, CUevent event) {
  return context_event(__func__, scope_of(green), {event, false}, REPRISE_FORWARD(cuGreenCtxRecordEvent(green, event)));
}

CUresult PassThroughDevice::cuGreenCtxWaitEvent(CUgreenCtx green, CUevent event) {
  return context_event(__func__, scope_of(green), {event, true}, REPRISE_FORWARD(cuGreenCtxWaitEvent(green, event)));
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

CUresult PassThroughDevice::cuStreamBeginRecaptureToGraph(DefaultStream mode, CUstream stream, CUstreamCaptureMode kind,
                                                          CUgraph graph, CUgraphRecaptureCallback callback,
                                                          void* data) {
  return begin_capture(__func__,
                       REPRISE_FORWARD(cuStreamBeginRecaptureToGraph(mode, stream, kind, graph, callback, data)));
}

// The stream's work then runs whenever the graphics API submits it, and may not wait for a snapshot.
CUresult PassThroughDevice::cuStreamBeginCaptureToCig(DefaultStream mode, CUstream stream,
                                                      CUstreamCigCaptureParams_st* parameters) {
  guarded([&] {
    contexts_.use_current();
    observer_.untracked_change("the program captures a stream into a graphics command list");
  });
  return routine(__func__, Role::UNSUPPORTED, mode, {stream, {}},
                 REPRISE_FORWARD(cuStreamBeginCaptureToCig(mode, stream, parameters)));
}

CUresult PassThroughDevice::cuStreamEndCapture(DefaultStream mode, CUstream stream, CUgraph* graph) {
  const CUresult result = inner_.cuStreamEndCapture(mode, stream, graph);
  // After other errors the capture may still be open. Counting one too many only costs a question for each launch.
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) streams_.capture_over();
  return done(__func__, result, [] {});
}

}  // namespace reprise::interpose
