// The calls that cost one row of the table and no code, and the lookup of calls.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {

Work PassThroughDevice::writing(const Stream& stream, std::optional<AddressSpan> written) {
  const bool matters = written && written->size != 0 && observer_.takes_snapshots();
  const auto target = matters ? allocations_.place_of(written->address) : std::nullopt;
  if (!target) return {written};
  Work work{written};
  if (target->context != stream.context->record.id && !is_shared(target->kind)) work.other_contexts = {target->context};
  // The bytes may change at other addresses too.
  if (target->physical && virtual_memory_.has_aliases()) work.written.reset();
  return work;
}

void PassThroughDevice::work(DefaultStream mode, CUstream stream, std::optional<AddressSpan> written,
                             DriverCall& call) {
  guarded([&] {
    if (const auto resolved = streams_.resolve(mode, stream))
      observer_.stream_work(*resolved, writing(*resolved, written), call);
  });
}

CUresult PassThroughDevice::routine(const char* name, Role role, std::optional<DefaultStream> mode,
                                    const Handles& handles, DriverCall call) {
  // Of the calls that may write, those with a per-thread twin are the ones that run in a stream.
  const bool writes = role == Role::WRITES || role == Role::UNSUPPORTED;
  if (writes) work(mode.value_or(DefaultStream::legacy), handles.stream.value_or(nullptr), std::nullopt, call);
  if (role == Role::BLOCKS)
    tell_of_stream(mode.value(), handles.stream.value(),
                   [&](const Stream& stream) { observer_.stream_blocking(stream); });
  const CUresult result = call.run();
  if (result == CUDA_ERROR_NOT_READY) return result;  // programs poll in tight loops

  guarded_log([&] {
    const bool succeeded = result == CUDA_SUCCESS;
    const auto stream = succeeded && handles.new_stream ? *handles.new_stream : handles.stream;
    const auto event = succeeded && handles.new_event ? *handles.new_event : handles.event;
    LoggedCall record{name, result};
    if (stream) record.stream = streams_.number(mode.value_or(DefaultStream::legacy), *stream);
    if (event) record.event = events_.number(*event);
    if (unsigned flags = 0; succeeded && handles.new_stream && inner_.cuStreamGetFlags(*stream, &flags) == CUDA_SUCCESS)
      record.flags = flags;
    if (!mode || !handles.stream || !was_captured(*mode, *handles.stream, result)) observer_.called(record);
    if (role == Role::UNSUPPORTED && succeeded) observer_.unsupported(name);
    if (role == Role::WAITS) observer_.waited(result);
  });
  return result;
}

#define REPRISE_BODY_OWN(call, arity, mode, ...) \
  { return inner_.call(__VA_ARGS__ REPRISE_ARGUMENTS_##arity); }
#define REPRISE_BODY(role, call, arity, mode, ...)                                                                  \
  {                                                                                                                 \
    Handles handles;                                                                                                \
    [&](auto... arguments) { (handles.note(arguments), ...); }(REPRISE_ARGUMENTS_##arity);                          \
    return routine(#call, Role::role, mode, handles, REPRISE_FORWARD(call(__VA_ARGS__ REPRISE_ARGUMENTS_##arity))); \
  }
#define REPRISE_METHOD_TRACKED(signature, ...)
#define REPRISE_METHOD_OWN(signature, ...) CUresult PassThroughDevice::signature REPRISE_BODY_OWN(__VA_ARGS__)
#define REPRISE_METHOD_LOGGED(signature, ...) CUresult PassThroughDevice::signature REPRISE_BODY(LOGGED, __VA_ARGS__)
#define REPRISE_METHOD_BLOCKS(signature, ...) CUresult PassThroughDevice::signature REPRISE_BODY(BLOCKS, __VA_ARGS__)
#define REPRISE_METHOD_WAITS(signature, ...) CUresult PassThroughDevice::signature REPRISE_BODY(WAITS, __VA_ARGS__)
#define REPRISE_METHOD_WRITES(signature, ...) CUresult PassThroughDevice::signature REPRISE_BODY(WRITES, __VA_ARGS__)
#define REPRISE_METHOD_UNSUPPORTED(signature, ...) \
  CUresult PassThroughDevice::signature REPRISE_BODY(UNSUPPORTED, __VA_ARGS__)

#define REPRISE_CALL(call, arity, role) \
  REPRISE_METHOD_##role(call(REPRISE_PARAMETERS_##arity(call)), call, arity, std::nullopt, )
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  REPRISE_METHOD_##role(call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)), call, arity, mode, mode, )
#include "driver/calls.def"

void PassThroughDevice::substitute_hook(const char* symbol, void** address) {
  if (symbol != nullptr && address != nullptr && *address != nullptr)
    guarded([&] { *address = hooks_.entry_point(symbol, *address); });
}

// Only its name tells whether a snapshot could harm the program afterwards.
void PassThroughDevice::unknown_call(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  constexpr std::array kTakingAway{"Free",    "Unmap", "Unload", "Unregister", "Unbind",  "Destroy",
                                   "Release", "Reset", "Close",  "Detach",     "Disable", "SetAccess"};
  guarded([&] {
    const std::string call = fmt::format("{} (a call that this reprise does not know)", name);
    observer_.unsupported(call);
    observer_.untracked_work();
    const bool may_capture = has("Begin") && has("apture");
    if (may_capture) {
      streams_.capture_beginning();
      contexts_.use_current();
    }
    if (may_capture || std::ranges::any_of(kTakingAway, has))
      observer_.untracked_change(fmt::format("a snapshot could fault after {}; upgrade reprise", call));
  });
}

CUresult PassThroughDevice::cuGetProcAddress(const char* symbol, void** address, int version, cuuint64_t flags) {
  const CUresult result = inner_.cuGetProcAddress(symbol, address, version, flags);
  if (result == CUDA_SUCCESS) substitute_hook(symbol, address);
  return result;
}

CUresult PassThroughDevice::cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t flags,
                                                CUdriverProcAddressQueryResult* status) {
  const CUresult result = inner_.cuGetProcAddress_v2(symbol, address, version, flags, status);
  if (result == CUDA_SUCCESS) substitute_hook(symbol, address);
  return result;
}

}  // namespace reprise::interpose
