#pragma once

#include <map>
#include <mutex>

#include "device/objects.hpp"

namespace reprise::interpose {

// As the program made it. The driver has no call that reads one back.
struct ConditionalOrigin {
  capture::Condition condition{};
  CUgraph made_in = nullptr;  // its handle
  std::vector<CUgraph> bodies{};
};

// Of each kernel node that was captured or added, and each conditional one. Thread-safe.
class NodeOrigins {
 public:
  void add(CUgraph graph, CUgraphNode node, NodeOrigin origin) {
    const std::lock_guard lock{mutex_};
    origins_[graph][node] = std::move(origin);
  }

  void add_handle(CUgraph graph, CUgraphConditionalHandle handle, unsigned initial, unsigned flags) {
    const std::lock_guard lock{mutex_};
    handles_[handle] = {{.handle = handle, .initial = initial, .flags = flags}, graph};
  }

  void add_conditional(CUgraph graph, CUgraphNode node, const CUDA_CONDITIONAL_NODE_PARAMS& given) {
    const std::lock_guard lock{mutex_};
    auto handle = handles_.extract(given.handle);
    if (!handle) return void(conditionals_[graph].erase(node));
    ConditionalOrigin& origin = conditionals_[graph][node] = std::move(handle.mapped());
    std::tie(origin.condition.type, origin.condition.bodies) = std::pair{given.type, given.size};
    origin.bodies.assign(given.phGraph_out, given.phGraph_out + given.size);
  }

  // Later graphs may get its handle, and those of its nodes and their bodies.
  void forget(CUgraph graph) {
    const std::lock_guard lock{mutex_};
    for (std::vector<CUgraph> left{graph}; !left.empty();) {
      origins_.erase(left.back());
      const auto nodes = conditionals_.extract(left.back());
      left.pop_back();
      if (nodes)
        for (const auto& [node, origin] : nodes.mapped())
          left.insert(left.end(), origin.bodies.begin(), origin.bodies.end());
    }
  }

  std::optional<ConditionalOrigin> find_conditional(CUgraph graph, CUgraphNode node) {
    const std::lock_guard lock{mutex_};
    const auto nodes = conditionals_.find(graph);
    if (nodes == conditionals_.end() || !nodes->second.contains(node)) return std::nullopt;
    return nodes->second.at(node);
  }

  NodeOrigin find(CUgraph graph, CUgraphNode node) {
    const std::lock_guard lock{mutex_};
    const auto nodes = origins_.find(graph);
    if (nodes == origins_.end() || !nodes->second.contains(node)) return {};
    return nodes->second.at(node);
  }

 private:
  std::mutex mutex_;
  std::map<CUgraph, std::map<CUgraphNode, NodeOrigin>> origins_;
  std::map<CUgraph, std::map<CUgraphNode, ConditionalOrigin>> conditionals_;
  std::map<CUgraphConditionalHandle, ConditionalOrigin> handles_;  // until a node has one
};

}  // namespace reprise::interpose
