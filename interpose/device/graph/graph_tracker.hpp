#pragma once

#include "device/graph/graph_model.hpp"
#include "device/graph/user_objects.hpp"

namespace reprise::interpose {

struct Executable {
  Executable(std::uint32_t number, GraphModel read) : id{number}, model{std::move(read)} {}

  std::mutex mutex;
  std::uint32_t id;
  GraphModel model;
  std::uint64_t launches = 0;
  std::optional<Kernel> as_one_step;
  // Of the kernels that run, in order. While `logged` is there, they are up to date.
  std::vector<std::size_t> numbers;
  std::vector<const Kernel*> kernels;
  std::vector<std::optional<std::uint32_t>> sites;
  bool has_host_nodes = false;
  std::vector<EventNode> events;
  std::shared_ptr<LoggedGraph> logged;
  std::vector<capture::Setting> limits;  // of the context, when that was made
  // The driver runs a graph's launches one after another, but knows nothing of those that were taken apart.
  CUevent done = nullptr;
  Stream last_stream{};
  bool was_taken_apart = false;
};

// The executable graphs, numbered in the order that they were instantiated.
class GraphTracker {
 public:
  GraphTracker(const GraphModel::Sources& sources, Observer& observer, AllocationTracker& allocations)
      : sources_{sources}, observer_{observer}, allocations_{allocations} {}

  void instantiated(CUgraphExec handle, CUgraph graph, std::uint64_t flags);
  std::shared_ptr<Executable> find(CUgraphExec handle);
  void destroying(CUgraphExec handle);
  void context_ended(const Context& context);

  UserObjects& user_objects() { return user_objects_; }
  // The driver keeps a graph's user objects until its launches end. Call this before it lets go of them.
  void outlive_launches(const Executable& graph);

  // Around each launch, with the graph's mutex held.
  void follow_last_launch(const Executable& graph, const Stream& stream) const;
  void mark_launch(Executable& graph, const Stream& stream) const;

  // Why this launch cannot be taken apart, or nothing.
  std::string why_opaque(const Executable& graph, const Stream& stream) const;
  // Why it cannot be replayed whole either, or nothing.
  std::string why_not_stored(const Executable& graph, const Stream& stream) const;

  // A graph that is taken apart uses its memory while the driver takes that to be free. So until its nodes have ended,
  // no other graph that allocates may run, and the driver must not unmap it. Hold this lock around a launch of one.
  std::unique_lock<std::mutex> lock_graph_memory(const Stream& stream);
  // With that lock. False if the nodes could not reach the memory when they run one by one.
  bool map_graph_memory(const std::shared_ptr<Executable>& graph, CUgraphExec handle, const Stream& stream);
  void await_graph_memory(const Executable* only_of = nullptr);

  // Of one side of a copy.
  bool is_pageable(const GraphModel& model, CUmemorytype type, const void* host, CUdeviceptr unified) const;

 private:
  bool reads_own_pageable_memory(const GraphModel& model) const;
  bool can_run_by_kernels(const GraphModel& model, const Context& context) const;

  GraphModel::Sources sources_;
  Observer& observer_;
  AllocationTracker& allocations_;
  std::mutex mutex_;
  std::unordered_map<CUgraphExec, std::shared_ptr<Executable>> executables_;
  std::atomic<std::uint32_t> next_id_ = 0;
  UserObjects user_objects_{sources_.device};
  std::atomic<bool> has_device_graphs_ = false;
  std::mutex graph_memory_mutex_;
  std::shared_ptr<Executable> last_mapped_;  // of those that were taken apart
};

}  // namespace reprise::interpose
