#pragma once

#include "device/fast_path.hpp"
#include "device/graph/graph_tracker.hpp"
#include "device/launch_request.hpp"
#include "device/trackers/code_tracker.hpp"
#include "device/trackers/stream_tracker.hpp"
#include "device/trackers/texture_tracker.hpp"
#include "device/trackers/virtual_memory.hpp"
#include "device/transfer.hpp"

namespace reprise::interpose {

// A Device that forwards every call unchanged to another, tracks what the calls create, and tells an observer.
// The methods of TRACKED rows are in the files named after their subject; the others are generated.
class PassThroughDevice final : public Device {
 public:
  struct Hooks {
    // What cuGetProcAddress is to give for a symbol, in place of the driver's address.
    void* (*entry_point)(const char* symbol, void* driver_address);
    // Sees to it that the unknown calls of newly loaded libraries lead here.
    void (*follow_libraries)();
  };

  PassThroughDevice(Device& inner, Observer& observer, Hooks hooks)
      : inner_{inner}, observer_{observer}, hooks_{hooks} {}

#define REPRISE_CALL(call, arity, role) CUresult call(REPRISE_PARAMETERS_##arity(call)) override;
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  CUresult call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)) override;
#include "driver/calls.def"

  // The program is about to make a call that calls.def does not hold.
  void unknown_call(std::string_view name);

 private:
  enum class Role { LOGGED, BLOCKS, WAITS, WRITES, UNSUPPORTED };

  // The stream and event among a call's arguments, and the places where it returns new ones.
  struct Handles {
    std::optional<CUstream> stream;
    std::optional<CUevent> event;
    CUstream* new_stream = nullptr;
    CUevent* new_event = nullptr;

    void note(CUstream value) { stream = value; }
    void note(CUevent value) { event = value; }
    void note(CUstream* place) { new_stream = place; }
    void note(CUevent* place) { new_event = place; }
    void note(const auto& /*other*/) {}
  };

  // What the deprecated cuLaunchGrid takes from earlier calls.
  struct LegacyLaunch {
    capture::Dimensions block{1, 1, 1};
    unsigned shared = 0;
    std::size_t size = 0;
    Bytes arguments;
  };

  // Nothing that goes wrong in reprise may reach the program.
  template <class Body>
  void guarded(const Body& body) {
    const FastPath::Suspension suspension;
    guarded_log(body);
  }
  // The same for a body that changes nothing about further work, and so leaves the fast path open.
  template <class Body>
  void guarded_log(const Body& body) {
    try {
      body();
    } catch (const std::exception& error) {
      observer_.failed(error.what());
    }
  }

  // Logs the call, and tracks what it made if it succeeded.
  template <class Track>
  CUresult done(const char* call, CUresult result, const Track& track) {
    guarded([&] {
      if (result == CUDA_SUCCESS) track();
      observer_.called({call, result});
    });
    return result;
  }

  // The call became part of a graph, and runs later or never, so the log must not hold it.
  bool was_captured(DefaultStream mode, CUstream stream, CUresult result) const {
    return streams_.any_capture() && result == CUDA_SUCCESS && streams_.is_capturing(mode, stream);
  }

  CUresult routine(const char* name, Role role, std::optional<DefaultStream> mode, const Handles& handles,
                   DriverCall call);
  Work writing(const Stream& stream, std::optional<AddressSpan> written);
  void work(DefaultStream mode, CUstream stream, std::optional<AddressSpan> written, DriverCall& call);
  void substitute_hook(const char* symbol, void** address);

  CUresult end_context(const char* name, const Context* context, const std::function<bool()>& lives_on,
                       DriverCall call);
  CUresult release_primary(const char* name, CUdevice gpu, DriverCall call);
  void set_peer_access(CUcontext peer, bool enabled);

  void tell_of_stream(DefaultStream mode, CUstream stream, const std::function<void(const Stream&)>& tell);
  CUresult record_event(const char* name, DefaultStream mode, CUevent event, CUstream stream, DriverCall call);
  CUresult context_event(const char* name, CUcontext scope, EventNode use, DriverCall call);
  CUcontext scope_of(CUgreenCtx green);
  CUresult destroy_stream(const char* name, CUstream stream, DriverCall call);
  CUresult destroy_event(const char* name, CUevent event, DriverCall call);
  CUresult begin_capture(const char* name, DriverCall call);

  bool admit_managed(const Context& context, std::uint64_t size);
  CUresult allocated(const char* name, CUresult result, const std::function<AddressSpan()>& span,
                     capture::MemoryKind kind);
  CUresult allocate_in_stream(const char* name, DefaultStream mode, CUstream stream,
                              const std::function<AddressSpan()>& span, DriverCall call);
  CUresult free(const char* name, AddressSpan pointers, DriverCall call, const Stream* in_stream = nullptr);
  CUresult import_pointer(const char* name, CUresult result, const CUdeviceptr* address);
  void unmap_graphics(CUgraphicsResource resource, const Stream* in_stream);
  CUresult with_room(std::uint64_t size, const std::function<CUresult()>& allocate);

  CUresult transfer(const char* name, DefaultStream mode, std::optional<CUstream> asynchronous_in,
                    const Transfer& transfer, DriverCall call);
  StreamLocks::Guard lock_stream(const Operation& operation, DefaultStream mode, CUstream stream);
  CUresult transfer_batch(const char* name, DefaultStream mode, CUstream stream, std::size_t count,
                          const std::function<std::optional<Transfer>(std::size_t)>& part, DriverCall call);
  CUresult memory_operations(const char* name, DefaultStream mode, CUstream stream, unsigned count,
                             const CUstreamBatchMemOpParams* operations, DriverCall call);

  CUresult unload(const char* name, const void* handle, DriverCall call);
  void use_library_variables(CUlibrary library);

  bool can_reach(const Stream& stream, const capture::Allocation& allocation);
  void add_roots(LaunchDetails& details, const Stream& stream, ByteView arguments);
  void add_surroundings(LaunchDetails& details, const Stream& stream);
  LaunchDetails details_of(const LaunchRequest& request, const Stream& stream, const Kernel& kernel, Detail detail);
  void tell_of_launch(DefaultStream mode, const LaunchRequest& request, DriverCall& call);
  void note_node(CUgraph graph, CUgraphNode node);
  void note_added_node(CUgraph graph, CUgraphNode node, const CUgraphNodeParams& given);
  void note_captured_node(CUstream stream);
  void tell_of_refusal(DefaultStream mode, const LaunchRequest& request, CUresult result);
  CUresult launch(DefaultStream mode, const LaunchRequest& request, DriverCall call);
  CUresult launch_legacy(const char* name, CUfunction function, capture::Dimensions grid, CUstream stream,
                         DriverCall call);
  CUresult set_legacy(CUresult result, CUfunction function, const std::function<void(LegacyLaunch&)>& change);
  CUresult set_legacy_argument(CUresult result, CUfunction function, int offset, ByteView bytes);

  CUresult update_graph(const char* name, CUgraphExec handle, CUgraph graph, DriverCall call);
  CUresult set_graph_node(const char* name, CUresult result, CUgraphExec handle, CUgraphNode node,
                          const std::function<void(GraphModel&, std::size_t)>& change);
  void launch_whole(Executable& graph, const Stream& stream, const std::string& why, DriverCall& call);
  void store_nodes(const GraphModel& model, const Stream& stream, LaunchDetails& details);
  std::vector<std::uint64_t> add_temporaries(const GraphMemory& memory, const Stream& stream);
  void launch_nodes(Executable& graph, const Stream& stream, DriverCall& call);
  CUresult run_node(const GraphNode& node, const GraphMemory& memory, const Stream& stream);
  void log_node(const GraphNode& node, const Stream& launched_in);

  Device& inner_;
  Observer& observer_;
  Hooks hooks_;
  FastPath fast_path_{inner_, observer_};
  ContextTracker contexts_{inner_, observer_};
  StreamTracker streams_{inner_, contexts_};
  HandleNumbers events_;
  AllocationTracker allocations_{observer_};
  CodeTracker code_{inner_, observer_, allocations_};
  VirtualMemory virtual_memory_{inner_, contexts_, allocations_, observer_};
  TextureTracker textures_{inner_, observer_, allocations_};
  NodeOrigins node_origins_;
  GraphTracker graphs_{{inner_, contexts_, code_, node_origins_}, observer_, allocations_};
  std::once_flag initialised_;
  std::mutex shared_memory_mutex_;
  std::map<CUdeviceptr, int> times_opened_;  // of IPC memory
  std::map<CUgraphicsResource, CUdeviceptr> mapped_buffers_;
  std::mutex legacy_mutex_;
  std::map<CUfunction, LegacyLaunch> legacy_launches_;
};

}  // namespace reprise::interpose

// A DriverCall that forwards to the inner device. It refers to a temporary, so it is only ever an argument.
#define REPRISE_FORWARD(...) DriverCall([&] { return inner_.__VA_ARGS__; })

// Methods that take one row. The call's arguments are a0, a1, ... BEFORE and AFTER run a statement on that side of the
// call, the latter only if it succeeded. THROUGH leaves the call to a helper, which gets its name first.
#define REPRISE_METHOD(call, arity) CUresult PassThroughDevice::call(REPRISE_PARAMETERS_##arity(call))
#define REPRISE_AFTER(call, arity, ...)                                               \
  REPRISE_METHOD(call, arity) {                                                       \
    return done(#call, inner_.call(REPRISE_ARGUMENTS_##arity), [&] { __VA_ARGS__; }); \
  }
#define REPRISE_BEFORE(call, arity, ...)                               \
  REPRISE_METHOD(call, arity) {                                        \
    guarded([&] { __VA_ARGS__; });                                     \
    return done(#call, inner_.call(REPRISE_ARGUMENTS_##arity), [] {}); \
  }
#define REPRISE_THROUGH(call, arity, helper, ...) \
  REPRISE_METHOD(call, arity) { return helper(#call, __VA_ARGS__, REPRISE_FORWARD(call(REPRISE_ARGUMENTS_##arity))); }
#define REPRISE_STREAM_THROUGH(call, arity, helper, ...)                                                     \
  CUresult PassThroughDevice::call(DefaultStream mode, REPRISE_PARAMETERS_##arity(call)) {                   \
    return helper(#call, __VA_ARGS__ __VA_OPT__(, ) REPRISE_FORWARD(call(mode, REPRISE_ARGUMENTS_##arity))); \
  }
