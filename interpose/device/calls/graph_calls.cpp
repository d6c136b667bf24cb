// PassThroughDevice: making and changing executable graphs. Each change that the driver accepts is made to our model.

#include "device/pass_through_device.hpp"

namespace reprise::interpose {
namespace {

template <class Parameters>
CUDA_KERNEL_NODE_PARAMS_v2 kernel_parameters(const Parameters& given, CUkernel kernel) {
  return {given.func,      given.gridDimX,       given.gridDimY,     given.gridDimZ, given.blockDimX, given.blockDimY,
          given.blockDimZ, given.sharedMemBytes, given.kernelParams, given.extra,    kernel,          nullptr};
}

void set_parameters(GraphModel& model, std::size_t number, const CUgraphNodeParams& given) {
  auto& action = model.node(number).action;
  if (given.type == CU_GRAPH_NODE_TYPE_KERNEL)
    model.set_kernel(number, kernel_parameters(given.kernel, given.kernel.kern));
  if (given.type == CU_GRAPH_NODE_TYPE_MEMCPY) action = given.memcpy.copyParams;
  if (const auto& set = given.memset; given.type == CU_GRAPH_NODE_TYPE_MEMSET)
    action = CUDA_MEMSET_NODE_PARAMS{set.dst, set.pitch, set.value, set.elementSize, set.width, set.height};
  if (given.type == CU_GRAPH_NODE_TYPE_HOST) action = CUDA_HOST_NODE_PARAMS{given.host.fn, given.host.userData};
  if (given.type == CU_GRAPH_NODE_TYPE_GRAPH) model.set_child(number, given.graph.graph);
  if (given.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) action = EventNode{given.eventRecord.event, false};
  if (given.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) action = EventNode{given.eventWait.event, true};
  if (given.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) action = BatchNode::of(given.memOp);
}

}  // namespace

REPRISE_AFTER(cuGraphInstantiate, 5, graphs_.instantiated(*a0, a1, 0))
REPRISE_AFTER(cuGraphInstantiate_v2, 5, graphs_.instantiated(*a0, a1, 0))
REPRISE_AFTER(cuGraphInstantiateWithFlags, 3, graphs_.instantiated(*a0, a1, a2))

CUresult PassThroughDevice::cuGraphInstantiateWithParams(DefaultStream mode, CUgraphExec* handle, CUgraph graph,
                                                         CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return done(__func__, inner_.cuGraphInstantiateWithParams(mode, handle, graph, parameters),
              [&] { graphs_.instantiated(*handle, graph, parameters->flags); });
}

CUresult PassThroughDevice::cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                                               unsigned flags) {
  return done(__func__, graphs_.user_objects().create(object, {destroy, data}, references, flags), [] {});
}

REPRISE_AFTER(cuGraphAddKernelNode, 5, note_node(a1, *a0))
REPRISE_AFTER(cuGraphAddKernelNode_v2, 5, note_node(a1, *a0))
REPRISE_AFTER(cuGraphAddNode, 5, note_added_node(a1, *a0, *a4))
REPRISE_AFTER(cuGraphAddNode_v2, 6, note_added_node(a1, *a0, *a5))
REPRISE_AFTER(cuGraphConditionalHandleCreate, 5, node_origins_.add_handle(a1, *a0, a3, a4))
REPRISE_BEFORE(cuDeviceGraphMemTrim, 1, graphs_.await_graph_memory())

void PassThroughDevice::note_added_node(CUgraph graph, CUgraphNode node, const CUgraphNodeParams& given) {
  if (given.type == CU_GRAPH_NODE_TYPE_KERNEL) note_node(graph, node);
  if (given.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) node_origins_.add_conditional(graph, node, given.conditional);
}

CUresult PassThroughDevice::cuGraphDestroy(CUgraph graph) {
  node_origins_.forget(graph);
  return inner_.cuGraphDestroy(graph);
}

REPRISE_BEFORE(cuGraphExecDestroy, 1, graphs_.destroying(a0))

CUresult PassThroughDevice::update_graph(const char* name, CUgraphExec handle, CUgraph graph, DriverCall call) {
  const auto executable = graphs_.find(handle);
  if (!executable) return done(name, call.run(), [] {});
  const std::lock_guard lock{executable->mutex};
  guarded([&] { graphs_.outlive_launches(*executable); });
  executable->logged.reset();
  return done(name, call.run(), [&] { executable->model.update(graph); });
}

REPRISE_THROUGH(cuGraphExecUpdate, 4, update_graph, a0, a1)
REPRISE_THROUGH(cuGraphExecUpdate_v2, 3, update_graph, a0, a1)

CUresult PassThroughDevice::set_graph_node(const char* name, CUresult result, CUgraphExec handle, CUgraphNode node,
                                           const std::function<void(GraphModel&, std::size_t)>& change) {
  return done(name, result, [&] {
    const auto executable = graphs_.find(handle);
    if (!executable) return;
    const std::lock_guard lock{executable->mutex};
    executable->logged.reset();
    if (const auto number = executable->model.find(node)) return change(executable->model, *number);
    executable->model.make_opaque("a node that reprise does not know was changed");
  });
}

// The arguments are a0, the executable graph; a1, the node; and a2, what it is set to.
#define REPRISE_SET_NODE(call, arity, change)                                      \
  CUresult PassThroughDevice::call(REPRISE_PARAMETERS_##arity(call)) {             \
    return set_graph_node(#call, inner_.call(REPRISE_ARGUMENTS_##arity), a0, a1,   \
                          [&](GraphModel& model, std::size_t number) { change; }); \
  }

// clang-format off
REPRISE_SET_NODE(cuGraphExecKernelNodeSetParams, 3, model.set_kernel(number, kernel_parameters(*a2, nullptr)))
REPRISE_SET_NODE(cuGraphExecKernelNodeSetParams_v2, 3, model.set_kernel(number, *a2))
REPRISE_SET_NODE(cuGraphExecMemcpyNodeSetParams, 4, model.node(number).action = *a2)
REPRISE_SET_NODE(cuGraphExecMemsetNodeSetParams, 4, model.node(number).action = *a2)
REPRISE_SET_NODE(cuGraphExecHostNodeSetParams, 3, model.node(number).action = *a2)
REPRISE_SET_NODE(cuGraphExecChildGraphNodeSetParams, 3, model.set_child(number, a2))
REPRISE_SET_NODE(cuGraphExecEventRecordNodeSetEvent, 3, model.node(number).action = (EventNode{a2, false}))
REPRISE_SET_NODE(cuGraphExecEventWaitNodeSetEvent, 3, model.node(number).action = (EventNode{a2, true}))
REPRISE_SET_NODE(cuGraphExecBatchMemOpNodeSetParams, 3, model.node(number).action = BatchNode::of(*a2))
REPRISE_SET_NODE(cuGraphExecNodeSetParams, 3, set_parameters(model, number, *a2))
REPRISE_SET_NODE(cuGraphNodeSetEnabled, 3, model.node(number).enabled = a2 != 0)
// clang-format on

}  // namespace reprise::interpose
