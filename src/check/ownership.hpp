#pragma once

#include <set>

#include "check/regions.hpp"

namespace reprise::checking {

// Follows the lives of blocks and allocations, to tell which memory a launch may use.
class Ownership {
 public:
  struct Freed {
    Region region;
    std::optional<std::uint64_t> block;  // its id
    std::optional<capture::PythonLine> line;
    std::uint64_t next_launch;

    // "which was freed at model.py:19"
    std::string text() const;
  };
  // What a launch's pointers lead to.
  struct Given {
    ByteSet bytes;
    std::vector<Freed> freed;  // its pointers to these are stale
  };

  explicit Ownership(const capture::LaunchMemory& scene) : scene_{scene} {}

  // Once the scene has. Returns the bytes that the record gives a new owner, and that so hold nothing yet.
  ByteSet follow(const capture::Record& record);
  // Of the scene's launch.
  Given given() const;
  // Of one side of a copy. Nothing outside a framework's pools, where the driver checks the bounds itself.
  std::optional<Given> given_to_copy(std::uint64_t pointer) const;
  void add_pointer(Given& given, std::uint64_t pointer) const;
  // The last owner of that byte that has been freed, whoever has it now.
  const Freed* freed_at(std::uint64_t address) const;

 private:
  ByteSet add(const capture::Allocation& allocation);
  ByteSet add(const capture::Block& block);
  ByteSet add_node(const capture::Launch& node);
  void note_pool(const capture::Block& block);
  void note_freed(Freed freed);
  void give(Given& given, const capture::Block& block, bool is_live) const;
  bool belongs_to_graphs(std::uint64_t address) const { return of_graphs_.contains(address); }

  const capture::LaunchMemory& scene_;
  std::map<std::uint32_t, capture::Allocation> allocations_;
  std::map<std::uint64_t, capture::Block> blocks_;  // the live ones, by address
  std::map<std::uint64_t, Freed> freed_;            // by address; they do not overlap
  ByteSet pools_;                                   // allocations that have held blocks
  ByteSet of_graphs_;                               // and of those, the ones that have held a graph's
  // By address, the blocks that the nodes of the running graph used last.
  std::map<std::uint64_t, capture::Block> temporaries_;
  std::optional<std::pair<std::uint32_t, std::uint64_t>> graph_launch_;
  ByteSet copied_;  // since a node last used those bytes
};

}  // namespace reprise::checking
