// Our own model of an executable graph, since the driver has no way to read one back.
#pragma once

#include <unordered_map>
#include <variant>

#include "device/graph/node_origins.hpp"
#include "device/launch_request.hpp"
#include "device/trackers/code_tracker.hpp"
#include "device/trackers/context_tracker.hpp"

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

struct AllocationNode {
  std::size_t size = 0;
  CUmemLocation location{};
};

struct GraphNode {
  std::vector<std::size_t> dependencies{};
  std::variant<std::monostate, KernelNode, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUDA_HOST_NODE_PARAMS, EventNode,
               ChildNode>
      action{};
  bool enabled = true;
  bool starts_early = false;  // it has a programmatic edge

  const KernelNode* running_kernel() const { return enabled ? std::get_if<KernelNode>(&action) : nullptr; }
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
  // What allocation nodes leave behind, and what must not be live once the graph starts.
  const std::map<CUdeviceptr, AllocationNode>& lasting_allocations() const { return allocations_; }
  const std::vector<CUdeviceptr>& released() const { return released_; }
  // Why it cannot be taken apart, or nothing.
  const std::string& opaque() const { return opaque_; }
  void make_opaque(std::string_view why);

  // These follow calls that the driver has accepted.
  std::optional<std::size_t> find(CUgraphNode handle) const;
  GraphNode& node(std::size_t number) { return nodes_.at(number); }
  void set_kernel(std::size_t number, const CUDA_KERNEL_NODE_PARAMS_v2& parameters);
  void set_child(std::size_t number, CUgraph child);
  void update(CUgraph graph);

 private:
  std::vector<std::size_t> read_graph(CUgraph graph);
  void read_node(std::size_t number, CUgraphNode handle);
  void read_kernel(std::size_t number, CUgraphNode handle);
  void read_memory_node(CUgraphNode handle, CUgraphNodeType type);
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
  std::map<CUdeviceptr, AllocationNode> allocations_;
  std::vector<CUdeviceptr> released_;
  std::string opaque_;
};

}  // namespace reprise::interpose
