// Streams and events.

#include <algorithm>

#include "standin/driver.hpp"

namespace standin {
namespace {

// The thread ends when the queue is empty, so an idle stream costs nothing.
void serve(Stream* stream) {
  Lock lock{driver().mutex};
  while (!stream->queue.empty()) {
    const Operation operation = std::move(stream->queue.front());
    stream->queue.pop_front();
    lock.unlock();
    if (stream->context->error == CUDA_SUCCESS && !run_guarded(operation))
      stream->context->error = CUDA_ERROR_ILLEGAL_ADDRESS;
    lock.lock();
    ++stream->completed;
    driver().changed.notify_all();
  }
  stream->has_thread = false;
}

void enqueue(Stream& stream, Operation operation) {
  stream.queue.push_back(std::move(operation));
  ++stream.submitted;
  if (!std::exchange(stream.has_thread, true)) std::thread{serve, &stream}.detach();
}

void follow(Stream& stream, Event event) {
  if (event.stream == nullptr || event.stream->completed >= event.position) return;
  enqueue(stream, [event] {
    Lock lock{driver().mutex};
    driver().changed.wait(lock, [&] { return event.stream->completed >= event.position; });
  });
}

CUresult with_event(CUevent handle, const std::function<CUresult(Event&, Lock&)>& body) {
  if (handle == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_context([&](Context&, Lock& lock) { return body(*reinterpret_cast<Event*>(handle), lock); });
}

}  // namespace

CUresult with_stream(CUstream handle, const std::function<CUresult(Stream&, Lock&)>& body) {
  return with_context([&](Context& context, Lock& lock) {
    if (handle == nullptr || handle == CU_STREAM_LEGACY) return body(*context.legacy, lock);
    if (handle != CU_STREAM_PER_THREAD) {
      Stream& stream = *reinterpret_cast<Stream*>(handle);
      return stream.destroyed ? CUDA_ERROR_INVALID_HANDLE : body(stream, lock);
    }
    Stream*& own = context.per_thread[std::this_thread::get_id()];
    if (own == nullptr) own = &context.streams.emplace_back(Stream{&context, true});
    return body(*own, lock);
  });
}

void submit(Stream& stream, Operation operation) {
  if (stream.capture) return capture_other(*stream.capture, std::move(operation));
  // On one connection nothing starts until all that came before has started.
  for (Stream& other : stream.context->streams)
    if (driver().has_one_connection && &other != &stream && other.submitted != 0)
      follow(stream, {&other, other.submitted - 1});
  Stream* legacy = stream.context->legacy;
  for (Stream& other : stream.context->streams)
    if ((&stream == legacy && other.blocking) || (stream.blocking && &other == legacy))
      follow(stream, {&other, other.submitted});
  enqueue(stream, std::move(operation));
}

void record_event(Stream& stream, CUevent event) {
  submit(stream, [] {});
  *reinterpret_cast<Event*>(event) = {&stream, stream.submitted, stream.microseconds};
}

void await_event(Stream& stream, CUevent event) { follow(stream, *reinterpret_cast<Event*>(event)); }

CUresult await(Stream& stream, Lock& lock) {
  const std::uint64_t position = stream.submitted;
  driver().changed.wait(lock, [&] { return stream.completed >= position; });
  return stream.context->error;
}

CUresult await_all(Context& context, Lock& lock) {
  std::vector<Stream*> streams;
  for (Stream& stream : context.streams) streams.push_back(&stream);
  for (Stream* stream : streams) await(*stream, lock);
  return context.error;
}

}  // namespace standin

using namespace standin;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return with_context([&](Context& context, Lock&) {
    if (stream == nullptr) return CUDA_ERROR_INVALID_VALUE;
    // Handles stay valid, and the list that each submission walks stays short.
    for (auto at = context.streams.begin(); at != context.streams.end();) {
      const auto old = at++;
      if (old->destroyed && !old->has_thread) context.retired.splice(context.retired.end(), context.streams, old);
    }
    *stream = reinterpret_cast<CUstream>(&context.streams.emplace_back(Stream{&context, flags == CU_STREAM_DEFAULT}));
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  if (handle == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_stream(handle, [](Stream& stream, Lock&) { return stream.destroyed = true, CUDA_SUCCESS; });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  announce(__func__);
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return *context = reinterpret_cast<CUcontext>(stream.context), CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream handle) { return with_stream(handle, await); }
CUresult cuStreamSynchronize_ptsz(CUstream handle) { return cuStreamSynchronize(per_thread(handle)); }

CUresult cuStreamQuery(CUstream handle) {
  return with_stream(handle, [](Stream& stream, Lock&) {
    return stream.completed == stream.submitted ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamBatchMemOp_v2(CUstream handle, unsigned count, CUstreamBatchMemOpParams* operations,
                               unsigned /*flags*/) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return submit(stream, std::span{operations, count}), CUDA_SUCCESS;
  });
}

static CUresult operate_on(CUstream handle, CUstreamBatchMemOpType type, CUdeviceptr address, cuuint64_t value) {
  CUstreamBatchMemOpParams operation{};
  operation.writeValue.operation = type;
  operation.writeValue.address = address;
  operation.writeValue.value64 = value;
  return cuStreamBatchMemOp_v2(handle, 1, &operation, 0);
}

CUresult cuStreamWriteValue32_v2(CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned /*flags*/) {
  return operate_on(handle, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value);
}
CUresult cuStreamWriteValue64_v2(CUstream handle, CUdeviceptr address, cuuint64_t value, unsigned /*flags*/) {
  return operate_on(handle, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value);
}
CUresult cuStreamWaitValue32_v2(CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned /*flags*/) {
  return operate_on(handle, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value);
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return with_context([&](Context&, Lock&) { return *event = reinterpret_cast<CUevent>(keep(Event{})), CUDA_SUCCESS; });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return with_event(event, [](Event&, Lock&) { return CUDA_SUCCESS; });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_stream(handle, [&](Stream& stream, Lock&) { return record_event(stream, event), CUDA_SUCCESS; });
}

CUresult cuEventQuery(CUevent handle) {
  return with_event(handle, [](Event& event, Lock&) {
    return event.stream == nullptr || event.stream->completed >= event.position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (const CUresult status = cuEventQuery(end); status != CUDA_SUCCESS) return status;
  return with_event(start, [&](Event& first, Lock&) {
    *milliseconds = static_cast<float>(reinterpret_cast<Event*>(end)->microseconds - first.microseconds) / 1000;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return with_event(handle, [](Event& event, Lock& lock) {
    driver().changed.wait(lock, [&] { return event.stream == nullptr || event.stream->completed >= event.position; });
    return current_context()->error.load();
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_stream(handle, [&](Stream& stream, Lock&) { return await_event(stream, event), CUDA_SUCCESS; });
}

CUresult cuCtxRecordEvent(CUcontext /*current*/, CUevent event) {
  return with_context([&](Context& context, Lock&) {
    Stream& joining = *keep(Stream{&context});
    for (Stream& stream : context.streams) follow(joining, {&stream, stream.submitted});
    return record_event(joining, event), CUDA_SUCCESS;
  });
}

// For the streams that exist.
CUresult cuCtxWaitEvent(CUcontext /*current*/, CUevent event) {
  return with_context([&](Context& context, Lock&) {
    for (Stream& stream : context.streams) await_event(stream, event);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return *flags = stream.blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING, CUDA_SUCCESS;
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return with_stream(handle,
                     [&](Stream& stream, Lock&) { return submit(stream, [=] { function(data); }), CUDA_SUCCESS; });
}

CUresult cuLaunchHostFunc_v2(CUstream handle, CUhostFn function, void* data, unsigned /*how_to_wait*/) {
  return cuLaunchHostFunc(handle, function, data);
}
