// PassThroughDevice: launching a graph, whole or node by node.

#include "device/graph/graph_requests.hpp"
#include "device/graph/graph_streams.hpp"
#include "device/pass_through_device.hpp"

namespace reprise::interpose {
namespace {

// A node keeps the shared memory that it was given, although the program may have lowered the kernel's limit since.
class SharedMemoryAllowance {
 public:
  SharedMemoryAllowance(Device& device, const KernelNode& node) : device_{device}, function_{node.kernel->function} {
    int limit = 0;
    if (node.shared == 0 || device.cuFuncGetAttribute(&limit, kLimit, function_) != CUDA_SUCCESS) return;
    if (std::cmp_less(limit, node.shared) &&
        device.cuFuncSetAttribute(function_, kLimit, static_cast<int>(node.shared)) == CUDA_SUCCESS)
      lowered_to_ = limit;
  }
  SharedMemoryAllowance(SharedMemoryAllowance&&) = delete;
  ~SharedMemoryAllowance() {
    if (lowered_to_) device_.cuFuncSetAttribute(function_, kLimit, *lowered_to_);
  }

 private:
  static constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  Device& device_;
  CUfunction function_;
  std::optional<int> lowered_to_;
};

// As a graph of one node, since a plain copy to pageable memory would make the host wait for it.
CUresult queue_copy(Device& device, const CUDA_MEMCPY3D& copy, const Stream& stream) {
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec executable = nullptr;
  CUresult result = device.cuGraphCreate(&graph, 0);
  if (result == CUDA_SUCCESS) result = device.cuGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy, stream.scope);
  if (result == CUDA_SUCCESS) result = device.cuGraphInstantiateWithFlags(&executable, graph, 0);
  if (result == CUDA_SUCCESS) result = device.cuGraphLaunch(executable, stream.handle);
  if (executable != nullptr) device.cuGraphExecDestroy(executable);
  if (graph != nullptr) device.cuGraphDestroy(graph);
  return result;
}

CUresult queue_memset(Device& device, const CUDA_MEMSET_NODE_PARAMS& set, CUstream stream) {
  const auto [address, pitch, value, element, width, height] = set;
  if (height == 1 && element == 1) return device.cuMemsetD8Async(address, value, width, stream);
  if (height == 1 && element == 2) return device.cuMemsetD16Async(address, value, width, stream);
  if (height == 1) return device.cuMemsetD32Async(address, value, width, stream);
  if (element == 1) return device.cuMemsetD2D8Async(address, pitch, value, width, height, stream);
  if (element == 2) return device.cuMemsetD2D16Async(address, pitch, value, width, height, stream);
  return device.cuMemsetD2D32Async(address, pitch, value, width, height, stream);
}

bool is_host_node(const GraphNode& node) { return std::holds_alternative<CUDA_HOST_NODE_PARAMS>(node.action); }

void list_kernels(Executable& graph) {
  const std::vector<GraphNode>& nodes = graph.model.nodes();
  graph.numbers.clear();
  graph.kernels.clear();
  graph.sites.clear();
  for (const std::size_t number : graph.model.order()) {
    if (const KernelNode* node = nodes[number].running_kernel()) {
      graph.numbers.push_back(number);
      graph.kernels.push_back(node->kernel.get());
      graph.sites.push_back(node->origin.site);
    }
  }
  graph.has_host_nodes = std::ranges::any_of(nodes, is_host_node);
  graph.events.clear();
  for (const GraphNode& node : nodes)
    if (const auto* event = std::get_if<EventNode>(&node.action)) graph.events.push_back(*event);
}

}  // namespace

void PassThroughDevice::log_node(const GraphNode& node, const Stream& launched_in) {
  for (const Transfer& transfer : node.transfers()) observer_.called(as_node(transfer, launched_in));
}

// Any node but a kernel.
CUresult PassThroughDevice::run_node(const GraphNode& node, const GraphMemory& memory, const Stream& stream) {
  const auto write = [&](std::optional<AddressSpan> written, DriverCall call) {
    guarded([&] { observer_.stream_work(stream, writing(stream, written), call); });
    return call.run();
  };
  if (!node.enabled) return CUDA_SUCCESS;
  for (const Transfer& transfer : node.transfers()) {
    if (!memory.is_used_by(transfer)) continue;
    const auto queue = observer_.transfer_kernel(*stream.context);
    if (queue) return write(transfer.written(), DriverCall([&] { return queue(stream.handle, transfer); }));
  }
  if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node.action))
    return write(transfer_of(copy).written(), DriverCall([&] { return queue_copy(inner_, *copy, stream); }));
  if (const auto* set = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&node.action))
    return write(transfer_of(set).written(), DriverCall([&] { return queue_memset(inner_, *set, stream.handle); }));
  if (const auto* host = std::get_if<CUDA_HOST_NODE_PARAMS>(&node.action)) {
    observer_.stream_blocking(stream);
    return inner_.cuLaunchHostFunc(stream.handle, host->fn, host->userData);
  }
  if (const auto* batch = std::get_if<BatchNode>(&node.action)) {
    std::vector<CUstreamBatchMemOpParams> operations = batch->operations;
    observer_.stream_blocking(stream);
    return write(std::nullopt, DriverCall([&] {
                   return inner_.cuStreamBatchMemOp_v2(stream.handle, operations.size(), operations.data(), 0);
                 }));
  }
  // The memory is mapped once its stream gets here, which snapshots then wait for.
  if (const auto* made = std::get_if<AllocationNode>(&node.action)) {
    write(AddressSpan{}, DriverCall([] { return CUDA_SUCCESS; }));
    guarded([&] { allocations_.add(made->address, made->record(*stream.context)); });
  }
  if (const auto* free = std::get_if<FreeNode>(&node.action))
    guarded([&] { allocations_.release({free->address, 1}, {&stream}); });
  const auto* event = std::get_if<EventNode>(&node.action);
  if (event == nullptr) return CUDA_SUCCESS;
  event->waits ? observer_.event_awaiting(stream, event->event) : observer_.event_recording(stream, event->event);
  return event->waits ? inner_.cuStreamWaitEvent(stream.handle, event->event, 0)
                      : inner_.cuEventRecord(event->event, stream.handle);
}

void PassThroughDevice::launch_nodes(Executable& graph, const Stream& stream, DriverCall& call) {
  const std::vector<GraphNode>& nodes = graph.model.nodes();
  if (!graph.logged) list_kernels(graph);
  const auto& numbers = graph.numbers;
  const auto& kernels = graph.kernels;
  const auto& sites = graph.sites;
  const auto describe = [&](std::size_t index, const Stream& running_on, Detail detail) {
    const NodeRequest request{*nodes[numbers[index]].running_kernel(), running_on.handle};
    LaunchDetails details = details_of(request.get(), running_on, *kernels[index], detail);
    details.record.stream = stream.id;
    details.record.graph = graph.model.place_of(numbers[index], graph.id, graph.launches);
    details.record.site = sites[index];
    details.tensors = nodes[numbers[index]].running_kernel()->origin.tensors;
    return details;
  };
  auto unlogged = graph.model.order().begin();
  const auto log_transfers_before = [&](std::size_t index) {
    for (; unlogged != graph.model.order().end() && (index == numbers.size() || *unlogged != numbers[index]);
         ++unlogged)
      log_node(nodes[*unlogged], stream);
  };
  const auto take_apart = [&](const GraphLaunch::NodeListener& listener) {
    const ScopedContext scope{inner_, stream.scope};
    std::optional<GraphStreams> streams;
    guarded([&] { streams.emplace(inner_, observer_, graph.model, stream); });
    if (!streams) return call.run();
    graph.was_taken_apart = true;
    std::size_t next = 0;
    return streams->queue([&](std::size_t number, const Stream& running_on) {
      const KernelNode* node = nodes[number].running_kernel();
      if (node == nullptr) return run_node(nodes[number], graph.model.memory(), running_on);
      const std::size_t index = next++;
      guarded([&] { log_transfers_before(index); });
      const SharedMemoryAllowance allowance{inner_, *node};
      const auto launch = [&] { return NodeRequest{*node, running_on.handle}.launch(inner_); };
      DriverCall node_call{launch};
      const auto describe_node = [&](Detail detail) { return describe(index, running_on, detail); };
      guarded([&] { listener(index, {kGraphLaunch, running_on, *node->kernel, std::cref(describe_node)}, node_call); });
      return node_call.run();
    });
  };
  const auto describe_whole = [&] {
    if (nodes.size() == 1 && !kernels.empty()) return describe(0, stream, Detail::brief);
    LaunchDetails whole = as_one_step(graph, code_.whole_graph(), stream, "none of its kernels had snapshots taken");
    whole.record.graph->splittable = true;
    return whole;
  };
  const auto each_transfer = [&](const GraphLaunch::TransferListener& visit) {
    for (std::size_t index = 0; const std::size_t number : graph.model.order()) {
      for (const Transfer& transfer : nodes[number].transfers()) {
        capture::Call record = as_node(transfer, stream).record();
        record.graph = graph.model.place_of(number, graph.id, graph.launches);
        visit(index, transfer, std::move(record));
      }
      index += nodes[number].running_kernel() != nullptr;
    }
  };
  if (observer_.checkpoint_lock() != nullptr)
    if (auto limits = contexts_.limits(*stream.context); std::exchange(graph.limits, limits) != limits)
      graph.logged.reset();
  // As if the whole graph waited, and then recorded, which claims no less order than there is.
  const auto log_events = [&](bool waits) {
    for (const EventNode& event : graph.events)
      if (event.waits == waits)
        observer_.called(
            {waits ? "cuStreamWaitEvent" : "cuEventRecord", CUDA_SUCCESS, stream.id, events_.number(event.event)});
  };
  log_events(true);
  observer_.graph_launch(
      {stream, kernels, sites, [&](std::size_t index, Detail detail) { return describe(index, stream, detail); },
       std::cref(describe_whole), std::cref(take_apart), std::cref(log_transfers_before), std::cref(each_transfer),
       graph.logged, graph.has_host_nodes},
      call);
  if (call.run() == CUDA_SUCCESS && !graph.logged) log_transfers_before(numbers.size());
  if (call.run() == CUDA_SUCCESS) log_events(false);
}

CUresult PassThroughDevice::cuGraphLaunch(DefaultStream mode, CUgraphExec handle, CUstream stream) {
  const auto forward = [&] { return inner_.cuGraphLaunch(mode, handle, stream); };
  DriverCall call{forward};
  guarded([&] {
    const Operation operation{observer_};
    const auto resolved = streams_.resolve(mode, stream);
    if (!resolved) return;
    const auto graph = graphs_.find(handle);
    if (!graph) {
      observer_.stream_work(*resolved, {}, call);
      if (call.run() == CUDA_SUCCESS) observer_.unsupported("a launch of a graph that reprise did not see being made");
      return;
    }
    const std::lock_guard lock{graph->mutex};
    const GraphMemory& memory = graph->model.memory();
    const auto memory_lock = memory.is_used() ? graphs_.lock_graph_memory(*resolved) : std::unique_lock<std::mutex>{};
    graphs_.follow_last_launch(*graph, *resolved);
    std::string why = graphs_.why_opaque(*graph, *resolved);
    const bool may_come_apart = observer_.queues_own_work() && !operation.is_logged_for_replay();
    if (why.empty() && memory.is_used() && may_come_apart && !graphs_.map_graph_memory(graph, handle, *resolved))
      why = "its nodes could not reach its scratch memory outside the graph";
    // What its last launch left is freed as it starts, or else the driver refuses the launch.
    AllocationTracker::Released released;
    for (const auto& [address, node] : memory.lasting)
      std::ranges::move(allocations_.release({address, 1}, {&*resolved}), std::back_inserter(released));
    const bool is_whole = !why.empty() || operation.is_logged_for_replay();
    const auto temporaries = is_whole ? add_temporaries(memory, *resolved) : std::vector<std::uint64_t>{};
    why.empty() ? launch_nodes(*graph, *resolved, call) : launch_whole(*graph, *resolved, why, call);
    for (const std::uint64_t address : temporaries) allocations_.release({address, 1}, {&*resolved});
    if (call.run() != CUDA_SUCCESS) allocations_.restore(released);
    if (call.run() != CUDA_SUCCESS) return;
    ++graph->launches;
    if (graph->was_taken_apart || (why.empty() && observer_.queues_own_work())) graphs_.mark_launch(*graph, *resolved);
  });
  return routine(__func__, Role::LOGGED, mode, {stream, {}}, std::move(call));
}

}  // namespace reprise::interpose
