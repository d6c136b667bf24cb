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
  if (node.mapped()->model.memory().is_used()) await_graph_memory(node.mapped().get());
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

bool GraphTracker::is_pageable(const GraphModel& model, CUmemorytype type, const void* host,
                               CUdeviceptr unified) const {
  return (type == CU_MEMORYTYPE_HOST || (type == CU_MEMORYTYPE_UNIFIED && !model.memory().holds(unified))) &&
         !allocations_.place_of(type == CU_MEMORYTYPE_HOST ? address_of(host) : unified);
}

// The driver was seen to read a copy's pageable source as the graph is launched, before any node has run. Node by
// node, the copy might get what an earlier one wrote there.
bool GraphTracker::reads_own_pageable_memory(const GraphModel& model) const {
  bool may_have_written = false;
  for (const std::size_t number : model.order()) {
    const auto& action = model.nodes()[number].action;
    const auto* copy = std::get_if<CUDA_MEMCPY3D>(&action);
    if (may_have_written && copy != nullptr && is_pageable(model, copy->srcMemoryType, copy->srcHost, copy->srcDevice))
      return true;
    may_have_written |= std::holds_alternative<CUDA_HOST_NODE_PARAMS>(action) ||
                        (copy != nullptr && is_pageable(model, copy->dstMemoryType, copy->dstHost, copy->dstDevice));
  }
  return false;
}

std::string GraphTracker::why_opaque(const Executable& graph, const Stream& stream) const {
  if (!graph.model.opaque().empty()) return graph.model.opaque();
  // Only a kernel that runs as part of a graph may launch one, and nothing says which kernels do.
  if (has_device_graphs_) return "its kernels may launch graphs";
  if (graph.model.has_conditionals()) return "it has conditional nodes";
  if (graph.model.memory().outlasts_launch()) return "it leaves memory allocated, or frees memory that it was given";
  if (!graph.logged && reads_own_pageable_memory(graph.model))
    return "it copies from pageable memory that its other nodes may write";
  const auto is_own = [&](CUcontext scope) { return scope == stream.scope; };
  return std::ranges::all_of(graph.model.scopes(), is_own) ? "" : "it has nodes of another context than its stream's";
}

std::string GraphTracker::why_not_stored(const Executable& graph, const Stream& stream) const {
  if (!graph.model.opaque().empty()) return graph.model.opaque();
  if (has_device_graphs_) return "its kernels may launch graphs";
  if (std::ranges::any_of(graph.model.scopes(), [&](CUcontext scope) { return scope != stream.scope; }))
    return "it has nodes of another context than its stream's";
  for (const GraphNode& node : graph.model.nodes()) {
    for (const Transfer& transfer : node.transfers())
      if (!transfer.to.address || (!transfer.value && !allocations_.place_of(transfer.from.address.value_or(0)) &&
                                   !graph.model.memory().holds(transfer.from.address.value_or(0))))
        return "it copies from pageable memory, or to or from an array";
    if (const auto* batch = std::get_if<BatchNode>(&node.action); batch != nullptr && batch->waits())
      return "it waits for a value in memory";
  }
  return {};
}

std::unique_lock<std::mutex> GraphTracker::lock_graph_memory(const Stream& stream) {
  std::unique_lock lock{graph_memory_mutex_};
  if (last_mapped_) follow_last_launch(*last_mapped_, stream);
  return lock;
}

// The driver's calls refuse scratch memory outside its graph's launch, although it is mapped. Only kernels reach it.
bool GraphTracker::can_run_by_kernels(const GraphModel& model, const Context& context) const {
  const GraphMemory& memory = model.memory();
  const auto can_reach = [&](const Area& area) {
    using enum capture::MemoryKind;
    if (!area.address || area.size == 0 || memory.holds(*area.address)) return area.address.has_value();
    const auto place = allocations_.place_of(*area.address);
    return place && place->context == context.record.id && place->holds(*area.address + area.size - 1) &&
           (place->kind == device || place->kind == global || place->kind == pool || place->kind == pinned);
  };
  for (const GraphNode& node : model.nodes()) {
    if (const auto* batch = std::get_if<BatchNode>(&node.action)) {
      const auto is_there = [&](const CUstreamBatchMemOpParams& one) { return memory.holds(one.writeValue.address); };
      if (std::ranges::any_of(batch->operations, is_there)) return false;
    }
    for (const Transfer& transfer : node.transfers())
      if (memory.is_used_by(transfer) && !(observer_.transfer_kernel(context) && can_reach(transfer.to) &&
                                           (transfer.value || can_reach(transfer.from))))
        return false;
  }
  return std::ranges::all_of(memory.temporary, [&](const AllocationNode& node) { return node.is_on(context); });
}

// An upload does all the mappings of a launch, and runs no node.
bool GraphTracker::map_graph_memory(const std::shared_ptr<Executable>& graph, CUgraphExec handle,
                                    const Stream& stream) {
  const ScopedContext scope{sources_.device, stream.scope};
  if (!can_run_by_kernels(graph->model, *stream.context) ||
      sources_.device.cuGraphUpload(handle, stream.handle) != CUDA_SUCCESS)
    return false;
  last_mapped_ = graph;
  return true;
}

void GraphTracker::await_graph_memory(const Executable* only_of) {
  const std::lock_guard lock{graph_memory_mutex_};
  const Executable* graph = only_of != nullptr ? only_of : last_mapped_.get();
  if (graph != nullptr && graph->was_taken_apart && graph->done != nullptr)
    sources_.device.cuEventSynchronize(graph->done);
  if (graph == last_mapped_.get()) last_mapped_.reset();
}

}  // namespace reprise::interpose
