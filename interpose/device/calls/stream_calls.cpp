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

REPRISE_THROUGH(cuStreamDestroy, 1, destroy_stream, a0)
REPRISE_THROUGH(cuStreamDestroy_v2, 1, destroy_stream, a0)

CUresult PassThroughDevice::destroy_event(const char* name, CUevent event, DriverCall call) {
  const std::uint32_t number = events_.number(event);
  events_.forget(event);
  guarded([&] { observer_.called({name, call.run(), {}, number}); });
  return call.run();
}

REPRISE_THROUGH(cuEventDestroy, 1, destroy_event, a0)
REPRISE_THROUGH(cuEventDestroy_v2, 1, destroy_event, a0)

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

REPRISE_STREAM_THROUGH(cuEventRecord, 2, record_event, mode, a0, a1)
REPRISE_STREAM_THROUGH(cuEventRecordWithFlags, 3, record_event, mode, a0, a1)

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

REPRISE_THROUGH(cuCtxRecordEvent, 2, context_event, a0, {a1, false})
REPRISE_THROUGH(cuCtxWaitEvent, 2, context_event, a0, {a1, true})
REPRISE_THROUGH(cuGreenCtxRecordEvent, 2, context_event, scope_of(a0), {a1, false})
REPRISE_THROUGH(cuGreenCtxWaitEvent, 2, context_event, scope_of(a0), {a1, true})

CUresult PassThroughDevice::begin_capture(const char* name, DriverCall call) {
  streams_.capture_beginning();
  guarded([&] { observer_.stream_closing(std::nullopt); });
  if (call.run() != CUDA_SUCCESS) streams_.capture_over();
  return done(name, call.run(), [] {});
}

REPRISE_STREAM_THROUGH(cuStreamBeginCapture, 1, begin_capture)
REPRISE_STREAM_THROUGH(cuStreamBeginCapture_v2, 2, begin_capture)
REPRISE_STREAM_THROUGH(cuStreamBeginCaptureToGraph, 6, begin_capture)
REPRISE_STREAM_THROUGH(cuStreamBeginRecaptureToGraph, 5, begin_capture)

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
