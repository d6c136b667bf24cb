#include "device/graph/graph_model.hpp"

#include <queue>

#include "driver/attributes.hpp"

namespace reprise::interpose {
namespace {

// Those that a kernel can observe, or cannot run without. Each is all zeros when it is not set.
constexpr CUlaunchAttributeID kNodeAttributes[] = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                                   CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                   CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION};
constexpr std::string_view kLostTrack = "it was updated in a way that reprise could not follow";

std::size_t descendants_of(const GraphNode& node) {
  if (const auto* child = std::get_if<ChildNode>(&node.action)) return child->descendants;
  const auto* conditional = std::get_if<ConditionalNode>(&node.action);
  return conditional != nullptr ? conditional->descendants : 0;
}

}  // namespace

std::vector<Transfer> GraphNode::transfers() const {
  if (!enabled) return {};
  if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&action)) return {transfer_of(copy)};
  if (const auto* set = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&action)) return {transfer_of(set)};
  std::vector<Transfer> writes;
  if (const auto* batch = std::get_if<BatchNode>(&action))
    for (const CUstreamBatchMemOpParams& operation : batch->operations)
      if (const auto write = transfer_of(operation)) writes.push_back(*write);
  return writes;
}

GraphModel::GraphModel(const Sources& sources, CUgraph graph) : sources_{sources} {
  try {
    sinks_ = read_graph(graph, {});
    sort();
    find_branches();
  } catch (const DriverError& error) {
    make_opaque(error.what());
  }
  bodies_.clear();
  sum_up_memory();
}

void GraphModel::make_opaque(std::string_view why) {
  if (opaque_.empty()) opaque_ = why;
}

// Returns the nodes that nothing depends on.
std::vector<std::size_t> GraphModel::read_graph(CUgraph graph, std::optional<capture::Body> inside) {
  Device& device = sources_.device;
  std::size_t count = 0;
  ask(device.cuGraphGetNodes(graph, nullptr, &count));
  std::vector<CUgraphNode> handles(count);
  if (count != 0) ask(device.cuGraphGetNodes(graph, handles.data(), &count));
  std::set<std::size_t> sinks;
  for (CUgraphNode handle : handles) {
    sinks.insert(numbers_[handle] = nodes_.size());
    nodes_.push_back({.inside = inside});
    read_node(numbers_[handle], graph, handle);
    if (auto* kernel = std::get_if<KernelNode>(&nodes_[numbers_[handle]].action))
      kernel->origin = sources_.origins.find(graph, handle);
  }
  for (CUgraphNode handle : handles) {
    ask(device.cuGraphNodeGetDependencies_v2(handle, nullptr, nullptr, &count));
    std::vector<CUgraphNode> earlier(count);
    std::vector<CUgraphEdgeData> edges(count);  // a programmatic edge becomes a full one, which is always allowed
    if (count != 0) ask(device.cuGraphNodeGetDependencies_v2(handle, earlier.data(), edges.data(), &count));

    const std::size_t number = numbers_[handle];
    nodes_[number].starts_early = std::ranges::any_of(edges, [](const CUgraphEdgeData& edge) {
      return edge.type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || edge.from_port != 0;
    });
    std::vector<std::size_t> starting{number};
    for (std::size_t inner = number + 1; inner <= number + descendants_of(nodes_[number]); ++inner)
      if (nodes_[inner].dependencies.empty()) starting.push_back(inner);
    for (CUgraphNode dependency : earlier) {
      sinks.erase(numbers_.at(dependency));
      for (const std::size_t node : starting) nodes_[node].dependencies.push_back(numbers_.at(dependency));
    }
  }
  return {sinks.begin(), sinks.end()};
}

void GraphModel::read_node(std::size_t number, CUgraph graph, CUgraphNode handle) {
  Device& device = sources_.device;
  CUgraphNodeType type{};
  ask(device.cuGraphNodeGetType(handle, &type));
  auto& action = nodes_[number].action;
  switch (type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return;
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return read_kernel(number, handle);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return ask(device.cuGraphMemcpyNodeGetParams(handle, &action.emplace<CUDA_MEMCPY3D>()));
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return ask(device.cuGraphMemsetNodeGetParams(handle, &action.emplace<CUDA_MEMSET_NODE_PARAMS>()));
    case CU_GRAPH_NODE_TYPE_HOST:
      return ask(device.cuGraphHostNodeGetParams(handle, &action.emplace<CUDA_HOST_NODE_PARAMS>()));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return ask(device.cuGraphEventRecordNodeGetEvent(handle, &action.emplace<EventNode>().event));
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return ask(
          device.cuGraphEventWaitNodeGetEvent(handle, &action.emplace<EventNode>(EventNode{nullptr, true}).event));
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      CUgraph child = nullptr;
      ask(device.cuGraphChildGraphNodeGetGraph(handle, &child));
      std::vector<std::size_t> ends = read_graph(child, nodes_[number].inside);
      nodes_[number].dependencies = std::move(ends);
      nodes_[number].action = ChildNode{nodes_.size() - number - 1};
      return;
    }
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      CUDA_MEM_ALLOC_NODE_PARAMS given{};
      ask(device.cuGraphMemAllocNodeGetParams(handle, &given));
      action = AllocationNode{given.dptr, given.bytesize, given.poolProps.location};
      return;
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return ask(device.cuGraphMemFreeNodeGetParams(handle, &action.emplace<FreeNode>().address));
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      CUDA_BATCH_MEM_OP_NODE_PARAMS given{};
      ask(device.cuGraphBatchMemOpNodeGetParams(handle, &given));
      action = BatchNode::of(given);
      return;
    }
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return read_conditional(number, graph, handle);
    default:
      return make_opaque("it has semaphore nodes, or nodes that reprise does not know");
  }
}

void GraphModel::read_conditional(std::size_t number, CUgraph graph, CUgraphNode handle) {
  has_conditionals_ = true;
  std::optional<ConditionalOrigin> origin = sources_.origins.find_conditional(graph, handle);
  if (!origin) return make_opaque("it has a conditional node that reprise did not see being made");
  if (const auto own = bodies_.find(origin->made_in); own != bodies_.end()) origin->condition.made_in = own->second;
  for (std::uint32_t index = 0; CUgraph body : origin->bodies) {
    const std::vector<std::size_t> ends =
        read_graph(body, bodies_[body] = {static_cast<std::uint32_t>(number), index++});
    std::ranges::copy(ends, std::back_inserter(nodes_[number].dependencies));
  }
  nodes_[number].action = ConditionalNode{nodes_.size() - number - 1, origin->condition};
}

// A graph may use one address for several allocations in turn.
void GraphModel::sum_up_memory() {
  for (const GraphNode& node : nodes_) {
    if (const auto* made = std::get_if<AllocationNode>(&node.action)) memory_.lasting[made->address] = *made;
    if (const auto* free = std::get_if<FreeNode>(&node.action)) {
      const auto own = memory_.lasting.extract(free->address);
      own ? memory_.temporary.push_back(own.mapped()) : memory_.freed.push_back(free->address);
    }
  }
}

void GraphModel::read_kernel(std::size_t number, CUgraphNode handle) {
  Device& device = sources_.device;
  CUDA_KERNEL_NODE_PARAMS_v2 parameters{};
  ask(device.cuGraphKernelNodeGetParams_v2(handle, &parameters));
  KernelNode& node = nodes_[number].action.emplace<KernelNode>();
  node.scope = parameters.ctx;
  if (node.scope == nullptr) device.cuCtxGetCurrent(&node.scope);
  // The driver gives both for a library's kernel, and only that handle leads to its code.
  if (parameters.kern != nullptr) parameters.func = nullptr;
  scopes_.insert(node.scope);

  // The driver refuses an attribute that it does not know, or that is not set.
  const auto read = [&](CUlaunchAttributeID id) -> std::optional<CUlaunchAttribute> {
    CUlaunchAttribute attribute{};
    attribute.id = id;
    const bool is_set = device.cuGraphKernelNodeGetAttribute(handle, id, &attribute.value) == CUDA_SUCCESS &&
                        load<int>(object_bytes(attribute.value)) != 0;
    return is_set ? std::optional{attribute} : std::nullopt;
  };
  for (const CUlaunchAttributeID id : kNodeAttributes)
    if (const auto attribute = read(id)) node.attributes.push_back(*attribute);
  for (const CUlaunchAttributeID id : {kPortableClusterSizeMode, kSharedMemoryMode})
    if (const auto attribute = has_mode_attributes(device) ? read(id) : std::nullopt)
      node.attributes.push_back(*attribute);
  if (read(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)) make_opaque("kernels can update its nodes");
  set_kernel(number, parameters);
}

void GraphModel::set_kernel(std::size_t number, const CUDA_KERNEL_NODE_PARAMS_v2& parameters) {
  auto* node = std::get_if<KernelNode>(&nodes_[number].action);
  if (node == nullptr) return make_opaque(kLostTrack);
  const Context* context = sources_.contexts.use(node->scope);
  CUfunction function = parameters.func != nullptr ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern);
  node->kernel = context != nullptr ? sources_.code.use_kernel(*context, function) : nullptr;
  auto arguments =
      node->kernel ? copy_arguments(parameters.kernelParams, parameters.extra, *node->kernel) : std::nullopt;
  if (!arguments) {
    nodes_[number].action = {};
    return make_opaque("the driver does not give the kernel or the arguments of one of its nodes");
  }
  if (node->arguments.bytes != arguments->bytes) node->origin.tensors = nullptr;
  node->arguments = std::move(*arguments);
  node->grid = {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ};
  node->block = {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ};
  node->shared = parameters.sharedMemBytes;
}

// Of the nodes that are ready, always the one that was made first, so that two runs agree.
void GraphModel::sort() {
  std::vector<std::vector<std::size_t>> dependents(nodes_.size());
  std::vector<std::size_t> waiting_for(nodes_.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t number = 0; number < nodes_.size(); ++number) {
    for (const std::size_t dependency : nodes_[number].dependencies) dependents[dependency].push_back(number);
    waiting_for[number] = nodes_[number].dependencies.size();
    if (waiting_for[number] == 0) ready.push(number);
  }
  while (!ready.empty()) {
    order_.push_back(ready.top());
    ready.pop();
    for (const std::size_t dependent : dependents[order_.back()])
      if (--waiting_for[dependent] == 0) ready.push(dependent);
  }
}

// A node goes to the first branch whose last node it follows anyway.
void GraphModel::find_branches() {
  constexpr std::size_t kMostBranches = 64;  // further ones share those
  std::vector<std::uint32_t> lengths;
  branch_of_.resize(nodes_.size());
  follows_.resize(nodes_.size());
  for (const std::size_t node : order_) {
    std::vector<std::uint32_t>& known = follows_[node];
    known.resize(lengths.size());
    for (const std::size_t earlier : nodes_[node].dependencies)
      for (std::size_t branch = 0; branch < follows_[earlier].size(); ++branch)
        known[branch] = std::max(known[branch], follows_[earlier][branch]);
    std::size_t branch = 0;
    while (branch < lengths.size() && known[branch] != lengths[branch]) ++branch;
    if (branch == kMostBranches) branch = node % kMostBranches;
    if (branch == lengths.size()) lengths.push_back(0);
    known.resize(lengths.size());
    known[branch] = ++lengths[branch];
    branch_of_[node] = branch;
  }
  branches_ = lengths.size();
}

capture::GraphPlace GraphModel::place_of(std::size_t node, std::uint32_t graph, std::uint64_t launch) const {
  capture::GraphPlace place{graph, launch, static_cast<std::uint32_t>(node)};
  if (nodes_[node].starts_early) place.programmatic = true;
  if (branches_ > 1) std::tie(place.branch, place.follows) = std::tie(branch_of_[node], follows_[node]);
  return place;
}

std::optional<std::size_t> GraphModel::find(CUgraphNode handle) const {
  // If both have the handle, the older node has been destroyed.
  for (const auto* numbers : {&updated_numbers_, &numbers_})
    if (const auto found = numbers->find(handle); found != numbers->end()) return found->second;
  return std::nullopt;
}

// The driver asks that the new child's nodes were made in the same order.
void GraphModel::set_child(std::size_t number, CUgraph child) {
  GraphModel replacement{sources_, child};
  const auto* node = std::get_if<ChildNode>(&nodes_[number].action);
  if (node == nullptr || node->descendants != replacement.nodes_.size()) return make_opaque(kLostTrack);
  make_opaque(replacement.opaque_);
  for (GraphNode& replacing : replacement.nodes_) nodes_[++number].action = std::move(replacing.action);
}

// As the driver does it: sinks by their order, and then each pair's dependencies by theirs. Gives, for each node of the
// other graph, the number of ours.
std::optional<std::vector<std::size_t>> GraphModel::pair_with(const GraphModel& other) const {
  constexpr std::size_t kUnpaired = SIZE_MAX;
  if (nodes_.size() != other.nodes_.size()) return std::nullopt;
  std::vector<std::size_t> ours(nodes_.size(), kUnpaired);
  std::vector<std::pair<const std::vector<std::size_t>*, const std::vector<std::size_t>*>> lists{
      {&sinks_, &other.sinks_}};
  while (!lists.empty()) {
    const auto [our_list, their_list] = lists.back();
    lists.pop_back();
    if (our_list->size() != their_list->size()) return std::nullopt;
    for (std::size_t i = 0; i < our_list->size(); ++i) {
      const auto [our, their] = std::pair{(*our_list)[i], (*their_list)[i]};
      if (ours[their] == kUnpaired) lists.emplace_back(&nodes_[our].dependencies, &other.nodes_[their].dependencies);
      if (ours[their] != kUnpaired && ours[their] != our) return std::nullopt;
      ours[their] = our;
    }
  }
  return std::ranges::count(ours, kUnpaired) == 0 ? std::optional{ours} : std::nullopt;
}

// Nodes keep their numbers, and stay switched on or off.
void GraphModel::update(CUgraph graph) {
  GraphModel next{sources_, graph};
  make_opaque(next.opaque_);
  memory_ = std::move(next.memory_);
  const auto ours = pair_with(next);
  if (!ours) return make_opaque(kLostTrack);
  for (std::size_t their = 0; their < ours->size(); ++their) {
    auto& action = nodes_[(*ours)[their]].action;
    if (!std::holds_alternative<ChildNode>(action)) action = std::move(next.nodes_[their].action);
    if (auto* node = std::get_if<ConditionalNode>(&action); node != nullptr && node->condition.made_in)
      node->condition.made_in->node = (*ours)[node->condition.made_in->node];
  }
  updated_numbers_ = std::move(next.numbers_);
  for (auto& [handle, number] : updated_numbers_) number = (*ours)[number];
}

}  // namespace reprise::interpose
