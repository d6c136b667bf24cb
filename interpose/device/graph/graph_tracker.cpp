#include "device/graph/graph_tracker.hpp"

namespace reprise::interpose {

void GraphTracker::instantiated(CUgraphExec handle, CUgraph graph, std::uint64_t flags) {
  if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) has_device_graphs_ = true;
  auto executable = std::make_shared<Executable>(next_id_++, GraphModel{sources_, graph});
  const std::lock_guard lock{mutex_};
  executables_[handle] = std::move(executable);
}

std::shared_ptr<Executable> GraphTracker::find(CUgraphExec handle) {
  const std::lock_guard lock{mutex_};
  const auto found = executables_.find(handle);
  return found == executables_.end() ? nullptr : found->second;
}

void GraphTracker::destroying(CUgraphExec handle) {
  std::unique_lock lock{mutex_};
  const auto node = executables_.extract(handle);
  lock.unlock();
  if (node.empty() || node.mapped()->done == nullptr) return;
  outlive_launches(*node.mapped());
  sources_.device.cuEventDestroy_v2(node.mapped()->done);
}

void GraphTracker::context_ended(const Context& context) {
  user_objects_.context_ended(context);
  const std::lock_guard lock{mutex_};
  for (const auto& [handle, graph] : executables_) {
    const std::lock_guard launching{graph->mutex};
    if (graph->last_stream.context == &context) graph->done = nullptr;
  }
}

void GraphTracker::outlive_launches(const Executable& graph) {
  if (graph.was_taken_apart && graph.done != nullptr) user_objects_.keep_until(*graph.last_stream.context, graph.done);
}

void GraphTracker::follow_last_launch(const Executable& graph, const Stream& stream) const {
  if (graph.done == nullptr || graph.last_stream.key() == stream.key()) return;
  observer_.event_awaiting(stream, graph.done);
  sources_.device.cuStreamWaitEvent(stream.handle, graph.done, 0);
}

void GraphTracker::mark_launch(Executable& graph, const Stream& stream) const {
  Device& device = sources_.device;
  if (graph.done != nullptr && graph.last_stream.context != stream.context)
    device.cuEventDestroy_v2(std::exchange(graph.done, nullptr));
  if (graph.done == nullptr) {
    const ScopedContext scope{device, stream.context->handle};
    if (device.cuEventCreate(&graph.done, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return;
  }
  observer_.event_recording(stream, graph.done);
  device.cuEventRecord(graph.done, stream.handle);
  graph.last_stream = stream;
}

bool GraphTracker::is_pageable(CUmemorytype type, const void* host, CUdeviceptr unified) const {
  return (type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_UNIFIED) &&
         !allocations_.place_of(type == CU_MEMORYTYPE_HOST ? address_of(host) : unified);
}

// The driver was seen to read a copy's pageable source as the graph is launched, before any node has run. Node by
// node, the copy might get what an earlier one wrote there.
bool GraphTracker::reads_own_pageable_memory(const GraphModel& model) const {
  bool may_have_written = false;
  for (const std::size_t number : model.order()) {
    const auto& action = model.nodes()[number].action;
    const auto* copy = std::get_if<CUDA_MEMCPY3D>(&action);
    if (may_have_written && copy != nullptr && is_pageable(copy->srcMemoryType, copy->srcHost, copy->srcDevice))
      return true;
    may_have_written |= std::holds_alternative<CUDA_HOST_NODE_PARAMS>(action) ||
                        (copy != nullptr && is_pageable(copy->dstMemoryType, copy->dstHost, copy->dstDevice));
  }
  return false;
}

std::string GraphTracker::why_opaque(const Executable& graph, const Stream& stream) const {
  if (!graph.model.opaque().empty()) return graph.model.opaque();
  // Only a kernel that runs as part of a graph may launch one, and nothing says which kernels do.
  if (has_device_graphs_) return "its kernels may launch graphs";
  if (!graph.logged && reads_own_pageable_memory(graph.model))
    return "it copies from pageable memory that its other nodes may write";
  const auto is_own = [&](CUcontext scope) { return scope == stream.scope; };
  return std::ranges::all_of(graph.model.scopes(), is_own) ? "" : "it has nodes of another context than its stream's";
}

}  // namespace reprise::interpose
