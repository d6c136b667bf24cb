// Our own model of an executable graph, since the driver has no way to read one back.
#pragma once

#include <ranges>
#include <unordered_map>
#include <variant>

#include "device/graph/node_origins.hpp"
#include "device/launch_request.hpp"
#include "device/trackers/code_tracker.hpp"
#include "device/trackers/context_tracker.hpp"
#include "device/transfer.hpp"

namespace reprise::interpose {

struct KernelNode {
  CUcontext scope = nullptr;
  std::shared_ptr<const Kernel> kernel;
  capture::Dimensions grid{};
  capture::Dimensions block{};
  unsigned shared = 0;
  Arguments arguments;
  std::vector<CUlaunchAttribute> attributes;
  NodeOrigin origin;
};

struct EventNode {
  CUevent event = nullptr;
  bool waits = false;
};

// The nodes of a child graph follow this one in the model, which depends on them and stands for their end.
struct ChildNode {
  std::size_t descendants = 0;
};

// So do the nodes of its bodies.
struct ConditionalNode {
  std::size_t descendants = 0;
  capture::Condition condition{};
};

struct AllocationNode {
  CUdeviceptr address = 0;
  std::size_t size = 0;
  CUmemLocation location{};

  bool is_on(const Context& context) const {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE && std::cmp_equal(location.id, context.record.device);
  }
  capture::Allocation record(const Context& context) const {
    return {0, context.record.id, capture::MemoryKind::graph, address, size, is_on(context)};
  }
};

struct FreeNode {
  CUdeviceptr address = 0;
};

struct BatchNode {
  explicit BatchNode(std::span<const CUstreamBatchMemOpParams> given = {}) : operations{given.begin(), given.end()} {}
  template <class Parameters>
  static BatchNode of(const Parameters& given) {
    return BatchNode{{given.paramArray, given.count}};
  }
  bool waits() const {
    return std::ranges::any_of(operations, [](const CUstreamBatchMemOpParams& one) {
      return one.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 || one.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
    });
  }

  std::vector<CUstreamBatchMemOpParams> operations;
};

// What a graph's allocation and free nodes do, all in all.
struct GraphMemory {
  std::vector<AllocationNode> temporary{};  // it frees these again
  std::map<CUdeviceptr, AllocationNode> lasting{};
  std::vector<CUdeviceptr> freed{};  // that it did not allocate

  bool is_used() const { return !temporary.empty() || outlasts_launch(); }
  bool outlasts_launch() const { return !lasting.empty() || !freed.empty(); }
  bool holds(std::uint64_t address) const {
    const auto has_it = [&](const AllocationNode& node) { return address - node.address < node.size; };
    return std::ranges::any_of(temporary, has_it) || std::ranges::any_of(lasting | std::views::values, has_it);
  }
  bool is_used_by(const Transfer& transfer) const {
    return holds(transfer.to.address.value_or(0)) || holds(transfer.from.address.value_or(0));
  }
};

struct GraphNode {
  std::vector<std::size_t> dependencies{};
  std::variant<std::monostate, KernelNode, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUDA_HOST_NODE_PARAMS, EventNode,
               ChildNode, ConditionalNode, AllocationNode, FreeNode, BatchNode>
      action{};
  bool enabled = true;
  bool starts_early = false;  // it has a programmatic edge
  std::optional<capture::Body> inside{};

  const KernelNode* running_kernel() const { return enabled ? std::get_if<KernelNode>(&action) : nullptr; }
  // Its copy, its memset, or the values that it writes.
  std::vector<Transfer> transfers() const;
};

class GraphModel {
 public:
  struct Sources {
    Device& device;
    ContextTracker& contexts;
    CodeTracker& code;
    NodeOrigins& origins;
  };
  // Where the driver will not give what the model needs, the graph is opaque.
  GraphModel(const Sources& sources, CUgraph graph);

  // In the order of their creation, which gives them their numbers.
  const std::vector<GraphNode>& nodes() const { return nodes_; }
  // Numbers of nodes, each after those that it depends on.
  const std::vector<std::size_t>& order() const { return order_; }
  // Each branch is a chain of nodes that could run in one stream.
  std::size_t branch_of(std::size_t node) const { return branch_of_[node]; }
  // With the nodes that it follows.
  capture::GraphPlace place_of(std::size_t node, std::uint32_t graph, std::uint64_t launch) const;
  const std::set<CUcontext>& scopes() const { return scopes_; }
  const GraphMemory& memory() const { return memory_; }
  bool has_conditionals() const { return has_conditionals_; }
  // Why the model does not tell all that the graph does, or nothing.
  const std::string& opaque() const { return opaque_; }
  void make_opaque(std::string_view why);

  // These follow calls that the driver has accepted.
  std::optional<std::size_t> find(CUgraphNode handle) const;
  GraphNode& node(std::size_t number) { return nodes_.at(number); }
  void set_kernel(std::size_t number, const CUDA_KERNEL_NODE_PARAMS_v2& parameters);
  void set_child(std::size_t number, CUgraph child);
  void update(CUgraph graph);

 private:
  std::vector<std::size_t> read_graph(CUgraph graph, std::optional<capture::Body> inside);
  void read_node(std::size_t number, CUgraph graph, CUgraphNode handle);
  void read_kernel(std::size_t number, CUgraphNode handle);
  void read_conditional(std::size_t number, CUgraph graph, CUgraphNode handle);
  void sum_up_memory();
  void sort();
  void find_branches();
  std::optional<std::vector<std::size_t>> pair_with(const GraphModel& other) const;
  void ask(CUresult result) const { check(sources_.device, result, "read a graph"); }

  Sources sources_;
  std::vector<GraphNode> nodes_;
  std::vector<std::size_t> sinks_;
  std::vector<std::size_t> order_;
  std::size_t branches_ = 0;
  std::vector<std::size_t> branch_of_;
  std::vector<std::vector<std::uint32_t>> follows_;  // for each node, how many nodes of each branch
  // A call may name a node of the graph that was instantiated, or of the one that last updated it.
  std::unordered_map<CUgraphNode, std::size_t> numbers_;
  std::unordered_map<CUgraphNode, std::size_t> updated_numbers_;
  std::set<CUcontext> scopes_;
  std::map<CUgraph, capture::Body> bodies_;  // while it is read
  GraphMemory memory_;
  bool has_conditionals_ = false;
  std::string opaque_;
};

}  // namespace reprise::interpose
