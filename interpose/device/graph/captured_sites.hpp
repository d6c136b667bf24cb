#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "driver/cuda_api.hpp"

namespace reprise::interpose {

// The observer's number for the place in the program at which each kernel node was captured. Thread-safe.
class CapturedSites {
 public:
  void add(CUgraph graph, CUgraphNode node, std::uint32_t site) {
    const std::lock_guard lock{mutex_};
    sites_[graph][node] = site;
  }

  // Later graphs may get its handle, and those of its nodes.
  void forget(CUgraph graph) {
    const std::lock_guard lock{mutex_};
    sites_.erase(graph);
  }

  std::optional<std::uint32_t> find(CUgraph graph, CUgraphNode node) {
    const std::lock_guard lock{mutex_};
    const auto nodes = sites_.find(graph);
    if (nodes == sites_.end() || !nodes->second.contains(node)) return std::nullopt;
    return nodes->second.at(node);
  }

 private:
  std::mutex mutex_;
  std::map<CUgraph, std::map<CUgraphNode, std::uint32_t>> sites_;
};

}  // namespace reprise::interpose
