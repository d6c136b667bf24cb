#include "replay/worker/whole_graph.hpp"

#include <ranges>

#include "replay/worker/copies.hpp"

namespace reprise::replay {
namespace {

constexpr std::string_view kBuilding = "build the graph";

bool has_node_for(const capture::Cursor& cursor, ChunkKey key,
                  std::optional<std::uint64_t> capture::StoredNode::*address) {
  return std::ranges::count(cursor.launch().nodes, std::optional{cursor.memory().find(key.allocation)->address},
                            address) != 0;
}

}  // namespace

WholeGraph::WholeGraph(ReplayContext& context, const NewCode* new_code) : context_{context}, gpu_{context.gpu} {
  for (const capture::StoredNode& node : context.cursor.launch().nodes) {
    unbuilt_[node.inside].push_back(&node);
    if (node.condition) conditions_[node.condition->made_in].push_back(*node.condition);
    if (node.kernel) load(node, new_code);
  }
  context.launcher.prepare_to_count();
  Device& device = gpu_.device;
  CUgraph graph = nullptr;
  gpu_.check(device.cuGraphCreate(&graph, 0), kBuilding);
  const std::shared_ptr<CUgraph_st> owner{graph, [&](CUgraph gone) { device.cuGraphDestroy(gone); }};
  build(graph, {}, 0);
  CUgraphExec executable = nullptr;
  gpu_.check(device.cuGraphInstantiateWithFlags(&executable, graph, 0), kBuilding);
  executable_ = {executable, [&device](CUgraphExec gone) { device.cuGraphExecDestroy(gone); }};
}

void WholeGraph::load(const capture::StoredNode& node, const NewCode* new_code) {
  const capture::Cursor& cursor = context_.cursor;
  const capture::Cursor::AtNode at_node{context_.cursor, node};
  const NewCode::Match* match = new_code != nullptr ? new_code->find(cursor.kernel()) : nullptr;
  const Modules::Function& function =
      functions_
          .emplace(node.number,
                   match != nullptr ? context_.modules.function(cursor, *match) : context_.modules.function(cursor))
          .first->second;
  // Nothing but launches may be done while a stream is being captured.
  context_.launcher.configure(cursor.launch(), function.handle, false);
  const LoadedModule& module = function.module;
  if (std::ranges::none_of(one_of_each_module_, [&](const auto* other) { return &other->module == &module; }))
    one_of_each_module_.push_back(&function);
  all_code_.from_ptx |= module.from_ptx;
  all_code_.hazards.device_heap |= module.hazards.device_heap;
  all_code_.hazards.function_addresses_in_code |= module.hazards.function_addresses_in_code;
  all_code_.hazards.variables_in_mercury_code |= module.hazards.variables_in_mercury_code;
  if (doubt_.empty()) doubt_ = function.variables.doubt;
}

void WholeGraph::make_handles(CUgraph graph, Scope scope) {
  CUcontext own = nullptr;
  gpu_.check(gpu_.device.cuCtxGetCurrent(&own), kBuilding);
  std::vector<capture::Condition>& conditions = conditions_[scope];
  std::ranges::sort(conditions, {}, &capture::Condition::handle);
  for (const capture::Condition& condition : conditions) {
    CUgraphConditionalHandle& handle = handles_[condition.handle];
    gpu_.check(gpu_.device.cuGraphConditionalHandleCreate(&handle, graph, own, condition.initial, condition.flags),
               kBuilding);
    const auto is_given = [&](const capture::StoredNode& node) {
      return text_of(node.arguments).find(text_of(object_bytes(condition.handle))) != std::string_view::npos;
    };
    if (handle == condition.handle || !doubt_.empty()) continue;
    if (condition.handle <= UINT32_MAX) doubt_ = "the handles of its conditions cannot be told from other arguments";
    if (std::ranges::none_of(context_.cursor.launch().nodes, is_given) && condition.flags == 0)
      doubt_ = "no kernel is given the handle of one of its conditions, and a handle in memory cannot be had again";
  }
}

std::vector<CUgraphNode> WholeGraph::capture(CUgraph graph, const std::vector<CUgraphNode>& after,
                                             const std::function<void()>& queue) const {
  Device& device = gpu_.device;
  gpu_.check(device.cuStreamBeginCaptureToGraph(gpu_.stream, graph, after.data(), nullptr, after.size(),
                                                CU_STREAM_CAPTURE_MODE_RELAXED),
             kBuilding);
  const std::shared_ptr<void> ending{nullptr, [&](void* /*none*/) { device.cuStreamEndCapture(gpu_.stream, &graph); }};
  queue();
  CUstreamCaptureStatus status{};
  CUgraph captured = nullptr;
  const CUgraphNode* ends = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  gpu_.check(device.cuStreamGetCaptureInfo_v3(gpu_.stream, &status, nullptr, &captured, &ends, &edges, &count),
             kBuilding);
  return {ends, ends + count};
}

void WholeGraph::queue_kernel(const capture::StoredNode& node) {
  capture::Launch launch = launch_of(context_.cursor.launch(), node);
  const capture::Kernel& kernel = context_.cursor.process().kernel(launch);
  for (const auto [offset, size] : kernel.parameters) {
    for (std::size_t at = round_up(offset, 8); at + 8 <= std::min<std::size_t>(offset + size, launch.arguments.size());
         at += 8) {
      const auto handle = handles_.find(reprise::load<std::uint64_t>(launch.arguments, at));
      if (handle != handles_.end() && (size == 8 || handle->first > UINT32_MAX))
        store(launch.arguments, at, handle->second);
    }
  }
  PreparedLaunch prepared{gpu_, kernel, launch, functions_.at(node.number)};
  prepared.check(prepared.queue());
}

void WholeGraph::build(CUgraph graph, Scope scope, int depth) {
  constexpr int kDeepest = 64;
  if (depth > kDeepest) fail("its conditional nodes are nested deeper than {}", kDeepest);
  make_handles(graph, scope);
  const Nodes nodes = std::exchange(unbuilt_[scope], {});
  const auto kernels =
      std::ranges::count_if(nodes, [](const capture::StoredNode* node) { return node->kernel.has_value(); });
  capture(graph, {}, [&] { context_.launcher.count(kernels); });

  std::map<std::uint32_t, std::vector<CUgraphNode>> ends;
  for (const capture::StoredNode* node : nodes) {
    std::set<CUgraphNode> earlier;
    for (const std::uint32_t number : node->after) earlier.insert(ends[number].begin(), ends[number].end());
    std::vector<CUgraphNode>& last = ends[node->number] = {earlier.begin(), earlier.end()};
    if (node->kernel) last = capture(graph, last, [&] { queue_kernel(*node); });
    for (const capture::Call& copy : node->copies)
      if (copy.size != 0) last = capture(graph, last, [&] { queue_copy(gpu_, copy); });
    if (!node->condition) continue;

    CUgraphNodeParams given{};
    given.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    given.conditional.handle = handles_[node->condition->handle];
    std::memcpy(&given.conditional.type, &node->condition->type, sizeof given.conditional.type);
    given.conditional.size = node->condition->bodies;
    gpu_.check(gpu_.device.cuCtxGetCurrent(&given.conditional.ctx), kBuilding);
    CUgraphNode made = nullptr;
    gpu_.check(gpu_.device.cuGraphAddNode_v2(&made, graph, last.data(), nullptr, last.size(), &given), kBuilding);
    last = {made};
    for (std::uint32_t index = 0; index < node->condition->bodies; ++index)
      build(given.conditional.phGraph_out[index], capture::Body{node->number, index}, depth + 1);
  }
}

void WholeGraph::enter() const {
  context_.launcher.clear_count();
  for (const Modules::Function* function : one_of_each_module_) context_.launcher.enter(*function);
}

void WholeGraph::launch() const {
  gpu_.check(gpu_.device.cuGraphLaunch(executable_.get(), gpu_.stream), "launch the graph");
}

void WholeGraph::leave() const {
  for (const Modules::Function* function : std::views::reverse(one_of_each_module_)) context_.launcher.leave(*function);
}

std::uint64_t WholeGraph::launches_inside() const { return context_.launcher.counted(); }

std::optional<NewCode::Match> match_graph(const NewCode& new_code, const capture::Cursor& cursor) {
  std::optional<NewCode::Match> all;
  for (const capture::StoredNode& node : cursor.launch().nodes) {
    const NewCode::Match* match =
        node.kernel ? new_code.find(cursor.process().kernel(launch_of(cursor.launch(), node))) : nullptr;
    if (match == nullptr) continue;
    if (!match->problem.empty()) return *match;
    if (!all) all = *match;
    all->is_same_kernel &= match->is_same_kernel;
    all->is_same_module &= match->is_same_module;
  }
  return all;
}

std::vector<ChunkKey> without_freed(const capture::Cursor& cursor, std::vector<ChunkKey> chunks) {
  std::erase_if(chunks, [&](ChunkKey key) {
    const capture::Allocation& allocation = *cursor.memory().find(key.allocation);
    return allocation.temporary || (!allocation.module && has_node_for(cursor, key, &capture::StoredNode::frees));
  });
  return chunks;
}

Chunks leftovers_of(const capture::Cursor& cursor, GpuMemory& memory, std::vector<ChunkKey> different) {
  std::erase_if(different, [&](ChunkKey key) { return !has_node_for(cursor, key, &capture::StoredNode::leaves); });
  Chunks leftovers = memory.read(different);
  for (auto& [key, bytes] : leftovers) {
    const Bytes recorded = cursor.read_chunk(cursor.hash_after(key.allocation, key.chunk), bytes.size());
    for (std::size_t at = 0; at < bytes.size(); ++at)
      bytes[at] = bytes[at] == std::byte{0} ? recorded[at] : std::byte{0};
  }
  return leftovers;
}

}  // namespace reprise::replay
