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
};

using UserObject = std::shared_ptr<void>;

struct Graph {
  std::deque<GraphNode> nodes;  // each after those that it depends on
  Event last_launch{};
  std::vector<UserObject> objects{};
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
  if (!graph.nodes.empty()) node.dependencies = {graph.nodes.size() - 1};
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

using MakeNode = std::function<GraphNode(Context&)>;

CUresult add(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
             const MakeNode& make) {
  return with_context([&](Context& context, Lock&) {
    GraphNode node = make(context);
    const auto& nodes = graph_of(graph).nodes;
    for (CUgraphNode dependency : std::span{dependencies, count})
      node.dependencies.push_back(std::ranges::find(nodes, &node_of(dependency), &GraphNode::original) - nodes.begin());
    return *handle = reinterpret_cast<CUgraphNode>(&append(graph_of(graph), std::move(node))), CUDA_SUCCESS;
  });
}

GraphNode* find(Graph& graph, CUgraphNode original) {
  for (GraphNode& node : graph.nodes) {
    if (node.original == &node_of(original)) return &node;
    if (GraphNode* inner = node.child != nullptr ? find(*node.child, original) : nullptr) return inner;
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

// Each node gets a thread, so that branches run side by side.
bool run(const Graph& graph) {
  std::vector<std::shared_future<bool>> ends;
  for (const GraphNode& node : graph.nodes) {
    std::vector<std::shared_future<bool>> earlier;
    earlier.reserve(node.dependencies.size());
    for (const std::size_t dependency : node.dependencies) earlier.push_back(ends[dependency]);
    ends.emplace_back(std::async(std::launch::async, [&node, earlier] {
      if (!std::ranges::all_of(earlier, [](const auto& end) { return end.get(); })) return false;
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

// It has no parameters to give, so it is of a type that makes the graph opaque.
void capture_other(Graph& graph, Operation operation) {
  append_in_line(graph, {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, std::move(operation)});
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
    thread_local CUgraphNode last = nullptr;
    *count = stream.capture->nodes.empty() ? 0 : 1;
    if (*count != 0) last = reinterpret_cast<CUgraphNode>(&stream.capture->nodes.back());
    *nodes = &last;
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

// The memory is there only between the two nodes.
CUresult cuGraphAddMemAllocNode(NODE_PLACE, CUDA_MEM_ALLOC_NODE_PARAMS* given) {
  return add(node, graph, after, count, [&](Context& context) {
    given->dptr = allocate(given->bytesize, Memory::device, &context);
    mprotect(pointer(given->dptr), given->bytesize, PROT_NONE);
    const auto grant = [memory = *given] { mprotect(pointer(memory.dptr), memory.bytesize, PROT_READ | PROT_WRITE); };
    return GraphNode{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .run = grant, .memory = *given};
  });
}

CUresult cuGraphAddMemFreeNode(NODE_PLACE, CUdeviceptr address) {
  return add(node, graph, after, count, [&](Context&) {
    GraphNode made{CU_GRAPH_NODE_TYPE_MEM_FREE, [address, size = driver().allocations.at(address).size] {
                     mprotect(pointer(address), size, PROT_NONE);
                   }};
    made.memory.dptr = address;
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
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* out) {
  return give(out, reinterpret_cast<CUgraph>(node_of(node).child));
}

// ---- Running

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return with_driver([&](Lock&) { return give(executable, reinterpret_cast<CUgraphExec>(clone(graph_of(graph)))); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return graph_of(executable).objects.clear(), driver_status(); }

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
