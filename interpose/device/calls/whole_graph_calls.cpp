// PassThroughDevice: launching a graph that cannot be taken apart, and storing its nodes so that it replays whole.

#include "base/byte_set.hpp"
#include "device/graph/graph_requests.hpp"
#include "device/pass_through_device.hpp"

namespace reprise::interpose {

// A replay needs their addresses, although no snapshot has their contents.
std::vector<std::uint64_t> PassThroughDevice::add_temporaries(const GraphMemory& memory, const Stream& stream) {
  ByteSet bytes;
  for (const AllocationNode& node : memory.temporary) bytes |= ByteSet::of_range(node.address, node.size);
  for (const auto& [address, node] : memory.lasting) bytes -= ByteSet::of_range(address, node.size);
  std::vector<std::uint64_t> addresses;
  bytes.each_range([&](std::uint64_t start, std::uint64_t size) {
    capture::Allocation allocation{0, stream.context->record.id, capture::MemoryKind::graph, start, size};
    allocation.temporary = true;
    allocations_.add(addresses.emplace_back(start), allocation);
  });
  return addresses;
}

void PassThroughDevice::store_nodes(const GraphModel& model, const Stream& stream, LaunchDetails& details) {
  for (const std::size_t number : model.order()) {
    const GraphNode& node = model.nodes()[number];
    capture::StoredNode& stored =
        details.record.nodes.emplace_back(capture::StoredNode{static_cast<std::uint32_t>(number), node.inside});
    for (const std::size_t earlier : node.dependencies)
      if (model.nodes()[earlier].inside == node.inside) stored.after.push_back(earlier);
    if (const KernelNode* running = node.running_kernel()) {
      capture::Launch launch = describe_launch(NodeRequest{*running, stream.handle}.get(), stream, *running->kernel);
      std::tie(stored.kernel, stored.grid, stored.block, stored.shared) =
          std::tie(launch.kernel, launch.grid, launch.block, launch.shared);
      std::tie(stored.arguments, stored.packed, stored.attributes) =
          std::tie(launch.arguments, launch.packed, launch.attributes);
      stored.function_attributes = function_attributes(inner_, *running->kernel);
    }
    for (const Transfer& transfer : node.transfers())
      if (const std::uint64_t to = transfer.to.address.value(); allocations_.place_of(to) || model.memory().holds(to))
        stored.copies.push_back(as_node(transfer, stream).record());
    if (const auto* conditional = std::get_if<ConditionalNode>(&node.action)) stored.condition = conditional->condition;
    if (const auto* made = std::get_if<AllocationNode>(&node.action);
        made != nullptr && model.memory().lasting.contains(made->address))
      stored.leaves = made->address;
    if (const auto* free = std::get_if<FreeNode>(&node.action);
        free != nullptr && std::ranges::count(model.memory().freed, free->address) != 0)
      stored.frees = free->address;
    if (std::holds_alternative<CUDA_HOST_NODE_PARAMS>(node.action)) stored.host = true;
  }
}

void PassThroughDevice::launch_whole(Executable& graph, const Stream& stream, const std::string& why,
                                     DriverCall& call) {
  const GraphModel& model = graph.model;
  const bool is_local =
      std::ranges::all_of(model.scopes(), [&](CUcontext scope) { return contexts_.use(scope) == stream.context; });
  if (!is_local) contexts_.note_peers();
  const std::string why_not_stored = graphs_.why_not_stored(graph, stream);

  // A snapshot can have them only once the graph is queued, and a log needs them before it.
  std::vector<capture::Allocation> to_add;
  for (const auto& [address, node] : model.memory().lasting) to_add.push_back(node.record(*stream.context));
  const auto add_lasting = [&] {
    for (const capture::Allocation& allocation : std::exchange(to_add, {}))
      allocations_.add(allocation.address, allocation);
  };
  if (observer_.checkpoint_lock() != nullptr) add_lasting();

  std::vector<const Kernel*> kernels;
  for (const GraphNode& node : model.nodes())
    if (const KernelNode* running = node.running_kernel()) kernels.push_back(running->kernel.get());
  if (!graph.as_one_step) graph.as_one_step = code_.new_opaque_graph();
  const auto describe = [&](Detail detail) {
    LaunchDetails details =
        as_one_step(graph, *graph.as_one_step, stream, why_not_stored.empty() ? why : why_not_stored);
    if (!is_local) details.record.skip_reason = "it is a graph that runs in several contexts";
    if (detail == Detail::brief) return details;
    if (why_not_stored.empty()) store_nodes(model, stream, details);
    // The model may lack some nodes, and no scan follows the pointers that one node leaves for another.
    details.roots = allocations_.private_memory(stream.context->record.id);
    for (const GraphNode& node : model.nodes()) {
      if (const KernelNode* running = node.running_kernel()) {
        add_roots(details, stream, running->arguments.bytes);
        if (const auto& module = running->kernel->module; module && module->has_managed_variables)
          details.roots.insert(details.roots.end(), module->variables.begin(), module->variables.end());
      }
      for (const Transfer& transfer : node.transfers())
        for (const Area* area : {&transfer.to, &transfer.from}) details.roots.push_back(area->address.value_or(0));
    }
    add_surroundings(details, stream);
    details.freed.assign(model.memory().freed.begin(), model.memory().freed.end());
    // Its copies may write any array.
    details.finish = [&, copy_arrays = details.copy_arrays] {
      copy_arrays(true);
      for (capture::Allocation& allocation : to_add)
        allocation = allocations_.add_quietly(allocation.address, allocation);
      return std::exchange(to_add, {});
    };
    return details;
  };
  observer_.launch(
      {kGraphLaunch, stream, *graph.as_one_step, std::cref(describe), kernels, model.memory().outlasts_launch()}, call);
  if (call.run() != CUDA_SUCCESS) {
    for (const auto& [address, node] : model.memory().lasting) allocations_.release({address, 1}, {&stream});
    return;
  }
  for (const CUdeviceptr address : model.memory().freed)
    allocations_.release({address, 1}, {.in_stream = &stream, .is_gone = true});
  add_lasting();
  // What it writes on the GPU is the step's own result. No snapshot shows what it copies to the host.
  for (const std::size_t number : model.order())
    if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&model.nodes()[number].action);
        copy != nullptr && graphs_.is_pageable(model, copy->dstMemoryType, copy->dstHost, copy->dstDevice))
      log_node(model.nodes()[number], stream);
}

}  // namespace reprise::interpose
