// PassThroughDevice: copies and memsets. Each says which bytes it writes, so that only those are scanned again.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

StreamLocks::Guard PassThroughDevice::lock_stream(const Operation& operation, DefaultStream mode, CUstream stream) {
  StreamLocks::Guard guard;
  if (operation.is_logged_for_replay())
    guarded_log([&] { guard = observer_.lock_stream(streams_.number(mode, stream)); });
  return guard;
}

CUresult PassThroughDevice::transfer(const char* name, DefaultStream mode, std::optional<CUstream> asynchronous_in,
                                     const Transfer& transfer, DriverCall call) {
  CUstream stream = asynchronous_in.value_or(nullptr);
  std::optional<Operation> operation{observer_};
  StreamLocks::Guard in_order = lock_stream(*operation, mode, stream);
  if (!fast_path_.work(mode, stream, call)) work(mode, stream, transfer.written(), call);
  const CUresult result = call.run();
  if (was_captured(mode, stream, result)) return result;
  guarded_log([&] {
    LoggedCall logged = transfer.logged(name, result, streams_.number(mode, stream));
    if (logged.source && logged.address && observer_.takes_snapshots() && allocations_.place_of(*logged.address)) {
      const auto source = allocations_.place_of(*logged.source);
      logged.is_upload =
          !source || source->kind == capture::MemoryKind::pinned || source->kind == capture::MemoryKind::registered;
    }
    observer_.called(logged);
    if (operation->is_logged_for_replay() && result == CUDA_SUCCESS)
      if (const auto resolved = streams_.resolve(mode, stream))
        observer_.transferred(*resolved, transfer, !asynchronous_in);
    in_order.reset();
    operation.reset();
    if (!asynchronous_in) observer_.waited(result);
  });
  return result;
}

// Its parts are read only once the driver has accepted them, and each is logged as a call.
CUresult PassThroughDevice::transfer_batch(const char* name, DefaultStream mode, CUstream stream, std::size_t count,
                                           const std::function<std::optional<Transfer>(std::size_t)>& part,
                                           DriverCall call) {
  const Operation operation{observer_};
  const StreamLocks::Guard in_order = lock_stream(operation, mode, stream);
  if (!fast_path_.work(mode, stream, call)) work(mode, stream, std::nullopt, call);
  const CUresult result = call.run();
  if (was_captured(mode, stream, result)) return result;
  guarded_log([&] {
    const std::uint32_t number = streams_.number(mode, stream);
    if (result != CUDA_SUCCESS) return observer_.called({name, result, number});
    const auto resolved = operation.is_logged_for_replay() ? streams_.resolve(mode, stream) : std::nullopt;
    for (std::size_t index = 0; index < count; ++index) {
      const std::optional<Transfer> one = part(index);
      observer_.called(one ? one->logged(name, result, number) : LoggedCall{name, result, number});
      if (one && resolved) observer_.transferred(*resolved, *one, false);
    }
  });
  return result;
}

CUresult PassThroughDevice::memory_operations(const char* name, DefaultStream mode, CUstream stream, unsigned count,
                                              const CUstreamBatchMemOpParams* operations, DriverCall call) {
  tell_of_stream(mode, stream, [&](const Stream& resolved) { observer_.stream_blocking(resolved); });
  const auto part = [&](std::size_t index) { return transfer_of(operations[index]); };
  return transfer_batch(name, mode, stream, count, part, std::move(call));
}

// `stream`, `what`, `count` and `part` are in terms of the arguments a0, a1, ..., and `part` of its index i too.
#define REPRISE_TRANSFER(call, arity, stream, what) REPRISE_STREAM_THROUGH(call, arity, transfer, mode, stream, what)
#define REPRISE_BATCH(call, arity, stream, count, part) \
  REPRISE_STREAM_THROUGH(call, arity, transfer_batch, mode, stream, count, [&](std::size_t i) { return part; })
// A synchronous call, and its twin that takes a stream.
#define REPRISE_TWINS(call, twin, arity, what)                                                                  \
  REPRISE_TRANSFER(call, arity, std::nullopt, what)                                                             \
  CUresult PassThroughDevice::twin(DefaultStream mode, REPRISE_PARAMETERS_##arity(call), CUstream stream) {     \
    return transfer(#twin, mode, stream, what, REPRISE_FORWARD(twin(mode, REPRISE_ARGUMENTS_##arity, stream))); \
  }

// clang-format off
REPRISE_TWINS(cuMemcpy, cuMemcpyAsync, 3, plain_copy(a0, a1, a2))
REPRISE_TWINS(cuMemcpyPeer, cuMemcpyPeerAsync, 5, plain_copy(a0, a2, a4))
REPRISE_TWINS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 3, plain_copy(a0, address_of(a1), a2))
REPRISE_TWINS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, 3, plain_copy(address_of(a0), a1, a2))
REPRISE_TWINS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 3, plain_copy(a0, a1, a2))
REPRISE_TWINS(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, 4, plain_copy(std::nullopt, address_of(a2), a3))
REPRISE_TWINS(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, 4, plain_copy(address_of(a0), std::nullopt, a3))
REPRISE_TRANSFER(cuMemcpyAtoD_v2, 4, std::nullopt, plain_copy(a0, std::nullopt, a3))
REPRISE_TRANSFER(cuMemcpyDtoA_v2, 4, std::nullopt, plain_copy(std::nullopt, a2, a3))
REPRISE_TRANSFER(cuMemcpyAtoA_v2, 5, std::nullopt, plain_copy(std::nullopt, std::nullopt, a4))
REPRISE_TRANSFER(cuMemcpyWithAttributesAsync, 5, a4, plain_copy(a0, a1, a2))

REPRISE_TWINS(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, 1, transfer_of(a0))
REPRISE_TWINS(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, 1, transfer_of(a0))
REPRISE_TWINS(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, 1, transfer_of(a0))
REPRISE_TRANSFER(cuMemcpy2DUnaligned_v2, 1, std::nullopt, transfer_of(a0))

REPRISE_BATCH(cuMemcpyBatchAsync, 9, a8, a3, plain_copy(a0[i], a1[i], a2[i]))
REPRISE_BATCH(cuMemcpyBatchAsync_v2, 8, a7, a3, plain_copy(a0[i], a1[i], a2[i]))
REPRISE_BATCH(cuMemcpy3DBatchAsync, 5, a4, a0, transfer_of(inner_, a1[i]))
REPRISE_BATCH(cuMemcpy3DBatchAsync_v2, 4, a3, a0, transfer_of(inner_, a1[i]))
REPRISE_BATCH(cuMemcpy3DWithAttributesAsync, 3, a2, 1, transfer_of(inner_, a0[i]))

REPRISE_TWINS(cuMemsetD8_v2, cuMemsetD8Async, 3, fill_of(a0, a1, sizeof a1, a2))
REPRISE_TWINS(cuMemsetD16_v2, cuMemsetD16Async, 3, fill_of(a0, a1, sizeof a1, a2))
REPRISE_TWINS(cuMemsetD32_v2, cuMemsetD32Async, 3, fill_of(a0, a1, sizeof a1, a2))
REPRISE_TWINS(cuMemsetD2D8_v2, cuMemsetD2D8Async, 5, fill_of(a0, a2, sizeof a2, a3, a4, a1))
REPRISE_TWINS(cuMemsetD2D16_v2, cuMemsetD2D16Async, 5, fill_of(a0, a2, sizeof a2, a3, a4, a1))
REPRISE_TWINS(cuMemsetD2D32_v2, cuMemsetD2D32Async, 5, fill_of(a0, a2, sizeof a2, a3, a4, a1))

REPRISE_TRANSFER(cuStreamWriteValue32, 4, a0, fill_of(a1, a2, sizeof a2, 1))
REPRISE_TRANSFER(cuStreamWriteValue32_v2, 4, a0, fill_of(a1, a2, sizeof a2, 1))
REPRISE_TRANSFER(cuStreamWriteValue64, 4, a0, fill_of(a1, a2, sizeof a2, 1))
REPRISE_TRANSFER(cuStreamWriteValue64_v2, 4, a0, fill_of(a1, a2, sizeof a2, 1))
REPRISE_STREAM_THROUGH(cuStreamBatchMemOp, 4, memory_operations, mode, a0, a1, a2)
REPRISE_STREAM_THROUGH(cuStreamBatchMemOp_v2, 4, memory_operations, mode, a0, a1, a2)
// clang-format on

}  // namespace reprise::interpose
