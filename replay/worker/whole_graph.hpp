#pragma once

#include "replay/worker/replay_context.hpp"

namespace reprise::replay {

// The graph that the cursor stands on, made again from its stored nodes. Its memory is mapped already, so allocation
// and free nodes only order the others.
class WholeGraph {
 public:
  // Its kernels come from `new_code` where that has them. Throws an Error.
  WholeGraph(ReplayContext& context, const NewCode* new_code);

  // It stands for all the graph's code, in its hazards and doubts. It cannot be launched.
  Modules::Function function() const { return {nullptr, all_code_, {.doubt = doubt_}}; }
  // As a Launcher's.
  void enter() const;
  void launch() const;
  void leave() const;
  // How many kernels its last launch ran, once that has ended.
  std::uint64_t launches_inside() const;

 private:
  using Scope = std::optional<capture::Body>;
  using Nodes = std::vector<const capture::StoredNode*>;

  void load(const capture::StoredNode& node, const NewCode* new_code);
  void build(CUgraph graph, Scope scope, int depth);
  void make_handles(CUgraph graph, Scope scope);
  // Returns the nodes that the work ends with.
  std::vector<CUgraphNode> capture(CUgraph graph, const std::vector<CUgraphNode>& after,
                                   const std::function<void()>& queue) const;
  void queue_kernel(const capture::StoredNode& node);

  ReplayContext& context_;
  const Gpu& gpu_;
  std::map<Scope, Nodes> unbuilt_;
  std::map<Scope, std::vector<capture::Condition>> conditions_;  // by the graph of their handles
  std::map<std::uint32_t, Modules::Function> functions_;         // by node
  std::vector<const Modules::Function*> one_of_each_module_;
  std::map<std::uint64_t, CUgraphConditionalHandle> handles_;  // by the recorded ones
  LoadedModule all_code_;
  std::string doubt_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

// What stands for the matches of all its kernels. Nothing, if the new code has none of them.
std::optional<NewCode::Match> match_graph(const NewCode& new_code, const capture::Cursor& cursor);

// Of those chunks, the ones that the recording has a result for: not those of memory that the graph has freed.
std::vector<ChunkKey> without_freed(const capture::Cursor& cursor, std::vector<ChunkKey> chunks);

// The recording cannot show what memory held as the graph allocated it. These are the bytes that a replay on zeros,
// which has just given the `different` chunks, must have started with.
Chunks leftovers_of(const capture::Cursor& cursor, GpuMemory& memory, std::vector<ChunkKey> different);

}  // namespace reprise::replay
