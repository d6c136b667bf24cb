#pragma once

#include <map>
#include <mutex>

#include "device/objects.hpp"

namespace reprise::interpose {

// Of each kernel node that was captured or added. Thread-safe.
class NodeOrigins {
 public:
  void add(CUgraph graph, CUgraphNode node, NodeOrigin origin) {
    const std::lock_guard lock{mutex_};
    origins_[graph][node] = std::move(origin);
  }

  // Later graphs may get its handle, and those of its nodes.
  void forget(CUgraph graph) {
    const std::lock_guard lock{mutex_};
    origins_.erase(graph);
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
};

}  // namespace reprise::interpose
