// Graphs, and capturing a stream into one. An executable graph is a copy, whose nodes remember their originals.

#include <sys/mman.h>

#include <algorithm>
#include <future>

#include "standin/code.hpp"

namespace standin {

struct GraphNode {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Operation run = [] {};
  std::vector<std::size_t> dependencies{};
  Graph* owner = nullptr;
  const GraphNode* original = this;
  bool enabled = true;

  CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
  std::shared_ptr<std::pair<reprise::Bytes, std::vector<void*>>> arguments{};
  CUDA_MEMCPY3D copy{};
  CUDA_MEMSET_NODE_PARAMS set{};
  CUDA_HOST_NODE_PARAMS host{};
  CUDA_MEM_ALLOC_NODE_PARAMS memory{};
  CUevent event = nullptr;
  Graph* child = nullptr;
  std::vector<CUstreamBatchMemOpParams> batch{};
  CUDA_CONDITIONAL_NODE_PARAMS conditional{};
  std::vector<Graph*> bodies{};
};

// A handle points to its value.
struct Condition {
  unsigned value;
  std::optional<unsigned> initial;
};

using UserObject = std::shared_ptr<void>;

struct Graph {
  std::deque<GraphNode> nodes;  // each after those that it depends on
  Event last_launch{};
  std::vector<UserObject> objects{};
  std::vector<std::size_t> capture_ends{};  // what the next captured node depends on
  std::vector<Condition*> conditions{};
};

namespace {

GraphNode& node_of(CUgraphNode handle) { return *reinterpret_cast<GraphNode*>(handle); }

template <class Handle>
Graph& graph_of(Handle handle) {
  return *reinterpret_cast<Graph*>(handle);
}

template <class T>
CUresult give(T* place, const T& value) {
  return *place = value, driver_status();
}

Graph* clone(const Graph& graph) {
  Graph* copy = keep(graph);
  for (GraphNode& node : copy->nodes) {
    node.owner = copy;
    if (node.child != nullptr) node.child = clone(*node.child);
    for (Graph*& body : node.bodies) body = clone(*body);
  }
  return copy;
}

GraphNode& append(Graph& graph, GraphNode node) {
  GraphNode& added = graph.nodes.emplace_back(std::move(node));
  added.owner = &graph;
  added.original = &added;
  return added;
}

void append_in_line(Graph& graph, GraphNode node) {
  node.dependencies = std::exchange(graph.capture_ends, {graph.nodes.size()});
  append(graph, std::move(node));
}

GraphNode kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2& given, Context& context) {
  const CUlaunchConfig config{given.gridDimX,  given.gridDimY,       given.gridDimZ, given.blockDimX, given.blockDimY,
                              given.blockDimZ, given.sharedMemBytes, nullptr,        nullptr,         0};
  GraphNode node{CU_GRAPH_NODE_TYPE_KERNEL,
                 prepare_launch(config, given.func, given.kernelParams, nullptr, context).value()};
  node.arguments = std::make_shared<decltype(node.arguments)::element_type>();
  auto& [bytes, pointers] = *node.arguments;
  bytes.resize(8 << 10);
  for (const auto& [offset, size] : function_for(given.func, context)->kernel->parameters)
    pointers.push_back(std::memcpy(&bytes[offset], given.kernelParams[pointers.size()], size));
  node.kernel = given;
  node.kernel.func = reinterpret_cast<CUfunction>(function_for(given.func, context));
  if (node.kernel.func != given.func) node.kernel.kern = reinterpret_cast<CUkernel>(given.func);
  node.kernel.kernelParams = pointers.data();
  node.kernel.ctx = reinterpret_cast<CUcontext>(&context);
  return node;
}

GraphNode copy_node(const CUDA_MEMCPY3D& copy) {
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .run = [copy] { copy_3d(copy); }, .copy = copy};
}

GraphNode memset_node(const CUDA_MEMSET_NODE_PARAMS& set) {
  const auto fill = [set] {
    for (std::size_t row = 0; row < set.height; ++row) {
      void* const start = pointer(set.dst + row * set.pitch);
      if (set.elementSize == 1) std::memset(start, static_cast<int>(set.value), set.width);
      if (set.elementSize == 2) std::fill_n(static_cast<std::uint16_t*>(start), set.width, set.value);
      if (set.elementSize == 4) std::fill_n(static_cast<std::uint32_t*>(start), set.width, set.value);
    }
  };
  return {.type = CU_GRAPH_NODE_TYPE_MEMSET, .run = fill, .set = set};
}

void submit_node(Stream& stream, GraphNode node) {
  stream.capture != nullptr ? append_in_line(*stream.capture, std::move(node)) : submit(stream, std::move(node.run));
}

GraphNode host_node(const CUDA_HOST_NODE_PARAMS& host) {
  return {.type = CU_GRAPH_NODE_TYPE_HOST, .run = [host] { host.fn(host.userData); }, .host = host};
}

// The memory is there only between the two nodes, or once the graph has been uploaded.
GraphNode allocation_node(const CUDA_MEM_ALLOC_NODE_PARAMS& memory) {
  mprotect(pointer(memory.dptr), memory.bytesize, PROT_NONE);
  const auto grant = [memory] { mprotect(pointer(memory.dptr), memory.bytesize, PROT_READ | PROT_WRITE); };
  return {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .run = grant, .memory = memory};
}

GraphNode free_node(CUdeviceptr address) {
  GraphNode node{CU_GRAPH_NODE_TYPE_MEM_FREE, [address, size = driver().allocations.at(address).size] {
                   mprotect(pointer(address), size, PROT_NONE);
                 }};
  node.memory.dptr = address;
  return node;
}

std::size_t index_of(CUgraph graph, CUgraphNode node) {
  return std::ranges::find(graph_of(graph).nodes, &node_of(node), &GraphNode::original) - graph_of(graph).nodes.begin();
}

using MakeNode = std::function<GraphNode(Context&)>;

CUresult add(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
             const MakeNode& make) {
  return with_context([&](Context& context, Lock&) {
    GraphNode node = make(context);
    for (CUgraphNode dependency : std::span{dependencies, count})
      node.dependencies.push_back(index_of(graph, dependency));
    return *handle = reinterpret_cast<CUgraphNode>(&append(graph_of(graph), std::move(node))), CUDA_SUCCESS;
  });
}

GraphNode* find(Graph& graph, CUgraphNode original) {
  for (GraphNode& node : graph.nodes) {
    if (node.original == &node_of(original)) return &node;
    if (GraphNode* inner = node.child != nullptr ? find(*node.child, original) : nullptr) return inner;
    for (Graph* body : node.bodies)
      if (GraphNode* inner = find(*body, original)) return inner;
  }
  return nullptr;
}

void update(Graph& graph, const Graph& from);

void replace(GraphNode& node, GraphNode with) {
  if (node.child != nullptr) return update(*node.child, *with.child);
  std::tie(with.dependencies, with.original, with.enabled) = std::tuple{node.dependencies, node.original, node.enabled};
  node = std::move(with);
}

void update(Graph& graph, const Graph& from) {
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) replace(graph.nodes[i], from.nodes.at(i));
}

CUresult set(CUgraphExec executable, CUgraphNode original, const MakeNode& make) {
  return with_context([&](Context& context, Lock&) {
    GraphNode* node = find(graph_of(executable), original);
    return node != nullptr ? (replace(*node, make(context)), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
  });
}

bool run(const Graph& graph);

bool run_conditional(const GraphNode& node) {
  const unsigned& value = reinterpret_cast<Condition*>(node.conditional.handle)->value;
  while (node.conditional.type == CU_GRAPH_COND_TYPE_WHILE) {
    if (value == 0) return true;
    if (!run(*node.bodies[0])) return false;
  }
  const std::size_t body = node.conditional.type == CU_GRAPH_COND_TYPE_IF ? unsigned{value == 0} : value;
  return body >= node.bodies.size() || run(*node.bodies[body]);
}

// Each node gets a thread, so that branches run side by side.
bool run(const Graph& graph) {
  for (Condition* condition : graph.conditions) condition->value = condition->initial.value_or(condition->value);
  std::vector<std::shared_future<bool>> ends;
  for (const GraphNode& node : graph.nodes) {
    std::vector<std::shared_future<bool>> earlier;
    earlier.reserve(node.dependencies.size());
    for (const std::size_t dependency : node.dependencies) earlier.push_back(ends[dependency]);
    ends.emplace_back(std::async(std::launch::async, [&node, earlier] {
      if (!std::ranges::all_of(earlier, [](const auto& end) { return end.get(); })) return false;
      if (!node.bodies.empty()) return run_conditional(node);
      return node.child != nullptr ? run(*node.child) : !node.enabled || run_guarded(node.run);
    }));
  }
  return std::ranges::count_if(ends, [](const auto& end) { return !end.get(); }) == 0;
}

}  // namespace

void capture_launch(Graph& graph, const CUlaunchConfig& config, CUfunction function, void** parameters,
                    Context& context) {
  append_in_line(graph, kernel_node({function, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                                     config.blockDimY, config.blockDimZ, config.sharedMemBytes, parameters, nullptr,
                                     nullptr, nullptr},
                                    context));
}

void submit(Stream& stream, const CUDA_MEMCPY3D& copy) { submit_node(stream, copy_node(copy)); }
void submit(Stream& stream, const CUDA_MEMSET_NODE_PARAMS& set) { submit_node(stream, memset_node(set)); }

void submit(Stream& stream, std::span<const CUstreamBatchMemOpParams> given) {
  GraphNode node{.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .batch = {given.begin(), given.end()}};
  node.run = [batch = node.batch, context = stream.context] {
    for (const CUstreamBatchMemOpParams& one : batch) {
      const std::atomic_ref word{*static_cast<cuuint32_t*>(pointer(one.writeValue.address))};
      if (one.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) word = one.writeValue.value;
      if (one.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64)
        std::atomic_ref{*static_cast<cuuint64_t*>(pointer(one.writeValue.address))} = one.writeValue.value64;
      while (one.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 &&
             static_cast<std::int32_t>(word - one.waitValue.value) < 0 && context->error == CUDA_SUCCESS)
        std::this_thread::sleep_for(std::chrono::microseconds{50});
    }
  };
  submit_node(stream, std::move(node));
}

void capture_allocation(Graph& graph, CUdeviceptr address, std::size_t size, CUdevice device) {
  CUDA_MEM_ALLOC_NODE_PARAMS memory{};
  memory.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  std::tie(memory.dptr, memory.bytesize) = std::tie(address, size);
  append_in_line(graph, allocation_node(memory));
}

void capture_free(Graph& graph, CUdeviceptr address) {
  driver().allocations.at(address).is_scratch =
      std::ranges::any_of(graph.nodes, [&](const GraphNode& node) { return node.memory.dptr == address; });
  append_in_line(graph, free_node(address));
}

// It has no parameters to give, so it is of a type that makes the graph opaque.
void capture_other(Graph& graph, Operation operation) {
  append_in_line(graph, {CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL, std::move(operation)});
}

}  // namespace standin

using namespace standin;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return std::swap(*mode, own), driver_status();
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode /*mode*/) {
  return with_stream(handle, [](Stream& stream, Lock&) { return stream.capture = keep(Graph{}), CUDA_SUCCESS; });
}

CUresult cuStreamBeginCaptureToGraph(CUstream handle, CUgraph graph, const CUgraphNode* after,
                                     const CUgraphEdgeData* /*edges*/, size_t count, CUstreamCaptureMode /*mode*/) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    stream.capture = &graph_of(graph);
    stream.capture->capture_ends.clear();
    for (CUgraphNode node : std::span{after, count}) stream.capture->capture_ends.push_back(index_of(graph, node));
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginRecaptureToGraph(CUstream handle, CUstreamCaptureMode /*mode*/, CUgraph graph,
                                       CUgraphRecaptureCallback /*callback*/, void* /*data*/) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return graph_of(graph) = {}, stream.capture = &graph_of(graph), CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return give(status, stream.capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* graph,
                                   const CUgraphNode** nodes, const CUgraphEdgeData** /*edges*/, size_t* count) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    if (stream.capture == nullptr) return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
    thread_local std::vector<CUgraphNode> last;
    last.clear();
    for (const std::size_t end : stream.capture->capture_ends)
      last.push_back(reinterpret_cast<CUgraphNode>(&stream.capture->nodes[end]));
    std::tie(*nodes, *count) = std::pair{last.data(), last.size()};
    *graph = reinterpret_cast<CUgraph>(stream.capture);
    return give(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    return stream.capture ? give(graph, reinterpret_cast<CUgraph>(std::exchange(stream.capture, nullptr)))
                          : CUDA_ERROR_ILLEGAL_STATE;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return with_driver([&](Lock&) { return give(graph, reinterpret_cast<CUgraph>(keep(Graph{}))); });
}

// What is read from it afterwards is wrong.
CUresult cuGraphDestroy(CUgraph graph) {
  for (GraphNode& node : graph_of(graph).nodes) node = {};
  graph_of(graph).objects.clear();
  return driver_status();
}

// With one reference only, which must be moved to a graph.
CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned /*references*/,
                            unsigned /*flags*/) {
  return with_driver([&](Lock&) {
    return give(object, reinterpret_cast<CUuserObject>(keep(UserObject{data, destroy})));
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned /*count*/, unsigned /*flags*/) {
  graph_of(graph).objects.push_back(std::move(*reinterpret_cast<UserObject*>(object)));
  return driver_status();
}

// ---- Adding and setting nodes

#define NODE_PLACE CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count
#define ADD(...) add(node, graph, after, count, [&]([[maybe_unused]] Context& context) { return __VA_ARGS__; })
#define SET(...) set(graph, node, [&]([[maybe_unused]] Context& context) { return __VA_ARGS__; })

CUresult cuGraphAddEmptyNode(NODE_PLACE) { return ADD(GraphNode{}); }
CUresult cuGraphAddKernelNode_v2(NODE_PLACE, const CUDA_KERNEL_NODE_PARAMS* given) {
  return ADD(kernel_node(*given, context));
}
CUresult cuGraphAddMemcpyNode(NODE_PLACE, const CUDA_MEMCPY3D* given, CUcontext /*unused*/) {
  if (const Lock lock{driver().mutex}; is_scratch(given->srcDevice) || is_scratch(given->dstDevice))
    return CUDA_ERROR_INVALID_VALUE;
  return ADD(copy_node(*given));
}
CUresult cuGraphAddMemsetNode(NODE_PLACE, const CUDA_MEMSET_NODE_PARAMS* given, CUcontext /*unused*/) {
  return ADD(memset_node(*given));
}
CUresult cuGraphAddHostNode(NODE_PLACE, const CUDA_HOST_NODE_PARAMS* given) { return ADD(host_node(*given)); }

CUresult cuGraphAddEventRecordNode(NODE_PLACE, CUevent event) {
  return ADD(GraphNode{.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = event});
}
CUresult cuGraphAddEventWaitNode(NODE_PLACE, CUevent event) {
  return ADD(GraphNode{.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .event = event});
}
CUresult cuGraphAddChildGraphNode(NODE_PLACE, CUgraph child) {
  return ADD(GraphNode{.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = clone(graph_of(child))});
}

CUresult cuGraphAddMemAllocNode(NODE_PLACE, CUDA_MEM_ALLOC_NODE_PARAMS* given) {
  return ADD(given->dptr = allocate(given->bytesize, Memory::device, &context), allocation_node(*given));
}
CUresult cuGraphAddMemFreeNode(NODE_PLACE, CUdeviceptr address) { return ADD(free_node(address)); }

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext /*context*/,
                                        unsigned initial, unsigned flags) {
  return with_driver([&](Lock&) {
    Condition* condition =
        keep(Condition{0, flags == CU_GRAPH_COND_ASSIGN_DEFAULT ? std::optional{initial} : std::nullopt});
    return give(handle, reinterpret_cast<CUgraphConditionalHandle>(graph_of(graph).conditions.emplace_back(condition)));
  });
}

// For conditional nodes only.
CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, const CUgraphEdgeData* /*edges*/,
                           size_t count, CUgraphNodeParams* given) {
  return add(node, graph, after, count, [&](Context&) {
    GraphNode made{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL, .conditional = given->conditional};
    for (unsigned body = 0; body < given->conditional.size; ++body) made.bodies.push_back(keep(Graph{}));
    given->conditional.phGraph_out = reinterpret_cast<CUgraph*>(keep(made.bodies)->data());
    return made;
  });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* given) {
  return SET(kernel_node(*given, context));
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec graph, CUgraphNode node, const CUDA_MEMCPY3D* given,
                                        CUcontext /*unused*/) {
  return SET(copy_node(*given));
}
CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec graph, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* given,
                                        CUcontext /*unused*/) {
  return SET(memset_node(*given));
}
CUresult cuGraphExecHostNodeSetParams(CUgraphExec graph, CUgraphNode node, const CUDA_HOST_NODE_PARAMS* given) {
  return SET(host_node(*given));
}
CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec graph, CUgraphNode node, CUgraph child) {
  return SET(GraphNode{.child = &graph_of(child)});
}

CUresult cuGraphNodeSetEnabled(CUgraphExec graph, CUgraphNode node, unsigned enabled) {
  return with_driver([&](Lock&) { return give(&find(graph_of(graph), node)->enabled, enabled != 0); });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec graph, CUgraph from, CUgraphExecUpdateResultInfo* /*result*/) {
  if (graph_of(graph).nodes.size() != graph_of(from).nodes.size()) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  return with_driver([&](Lock&) { return update(graph_of(graph), graph_of(from)), CUDA_SUCCESS; });
}

// ---- Reading nodes

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  for (GraphNode& node : graph_of(graph).nodes)
    if (nodes != nullptr) *nodes++ = reinterpret_cast<CUgraphNode>(&node);
  return give(count, graph_of(graph).nodes.size());
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* earlier, CUgraphEdgeData* /*edges*/,
                                       size_t* count) {
  for (const std::size_t dependency : node_of(node).dependencies)
    if (earlier != nullptr) *earlier++ = reinterpret_cast<CUgraphNode>(&node_of(node).owner->nodes[dependency]);
  return give(count, node_of(node).dependencies.size());
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) { return give(type, node_of(node).type); }
CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* out) {
  return give(out, node_of(node).kernel);
}
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* out) { return give(out, node_of(node).copy); }
CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* out) {
  return give(out, node_of(node).set);
}
CUresult cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* out) {
  return give(out, node_of(node).host);
}
CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* out) { return give(out, node_of(node).event); }
CUresult cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* out) { return give(out, node_of(node).event); }
CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* out) {
  return give(out, node_of(node).memory);
}
CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* out) {
  return give(out, node_of(node).memory.dptr);
}
CUresult cuGraphBatchMemOpNodeGetParams(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS* out) {
  return give(out, {nullptr, static_cast<unsigned>(node_of(node).batch.size()), node_of(node).batch.data(), 0});
}
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* out) {
  return give(out, reinterpret_cast<CUgraph>(node_of(node).child));
}

// ---- Running

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return with_driver([&](Lock&) { return give(executable, reinterpret_cast<CUgraphExec>(clone(graph_of(graph)))); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return graph_of(executable).objects.clear(), driver_status(); }

CUresult cuGraphUpload(CUgraphExec executable, CUstream handle) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    for (const GraphNode& node : graph_of(executable).nodes)
      if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) submit(stream, node.run);
    return CUDA_SUCCESS;
  });
}

// Events are waited for before the first node, and recorded after the last.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    Graph* graph = clone(graph_of(executable));
    // As with the real driver, pageable memory is read now.
    for (GraphNode& node : graph->nodes) {
      CUDA_MEMCPY3D copy = node.copy;
      if (copy.srcMemoryType != CU_MEMORYTYPE_HOST || is_allocated(reinterpret_cast<CUdeviceptr>(copy.srcHost), 1))
        continue;
      const std::size_t last_row = (copy.srcZ + copy.Depth - 1) * copy.srcHeight + copy.srcY + copy.Height - 1;
      const std::size_t size = last_row * copy.srcPitch + copy.srcXInBytes + copy.WidthInBytes;
      copy.srcHost = keep(reprise::copy_of({static_cast<const std::byte*>(copy.srcHost), size}))->data();
      node.run = copy_node(copy).run;
    }
    for (const GraphNode& node : graph->nodes)
      if (node.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) await_event(stream, node.event);
    auto* last_launch = reinterpret_cast<CUevent>(&graph_of(executable).last_launch);
    await_event(stream, last_launch);
    submit(stream, [graph] {
      if (!run(*graph)) trap();
      graph->objects.clear();
    });
    record_event(stream, last_launch);
    for (const GraphNode& node : graph->nodes)
      if (node.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) record_event(stream, node.event);
    return CUDA_SUCCESS;
  });
}
