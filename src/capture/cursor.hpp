#pragma once

#include <functional>

#include "capture/capture.hpp"
#include "capture/memory_state.hpp"

namespace reprise::capture {

// Walks a process's launches in order, with the state of memory around each. Throws Damage.
class Cursor {
 public:
  // Starts at the last keyframe before `first_launch`, so the first launches that it gives may be earlier ones.
  explicit Cursor(const Process& process, std::uint64_t first_launch = 0);

  // Is told of every change as it is applied to memory().
  void watch(std::function<void(const ChunkChange&)> watcher) { watcher_ = std::move(watcher); }
  // The same for each allocation that is added to it or removed.
  void watch_allocations(std::function<void(std::uint32_t id)> watcher) { allocation_watcher_ = std::move(watcher); }

  bool next();
  // Until the next launch, memory() has only this part of what it had. The part has all that the launch changed.
  void narrow(const Excerpt& excerpt);

  const Process& process() const { return process_; }
  const Launch& launch() const { return launch_; }
  std::uint64_t line() const { return journal_.record_offset(); }
  // Memory just before the launch.
  const MemoryState& memory() const { return memory_; }
  // What changed since the launch before, and what this one changed; each sorted by allocation and chunk.
  const StateChange& before() const { return before_; }
  const StateChange& after() const { return after_; }
  // The copies and memsets since the launch before, in order.
  const std::vector<Call>& copies() const { return copies_; }

  // Whether the launch's snapshots covered the allocation.
  bool in_scope(const Allocation& allocation) const;
  // The same for every launch of its context, whatever that points to.
  bool is_always_in_scope(const Allocation& allocation) const;
  Hash hash_after(std::uint32_t allocation, std::uint32_t chunk) const;

 private:
  StateChange read(std::uint64_t offset) const;
  void apply(const StateChange& change);
  void add(const Allocation& allocation);
  void remove(std::uint32_t id);
  void become(const MemoryState& wanted);

  const Process& process_;
  JournalReader journal_;
  File states_;
  std::function<void(const ChunkChange&)> watcher_;
  std::function<void(std::uint32_t)> allocation_watcher_;
  MemoryState memory_;
  std::optional<MemoryState> whole_;  // while it is narrowed
  Launch launch_;
  StateChange before_;
  StateChange after_;
  std::vector<Call> copies_;
};

// Reads every stored byte, and checks that all that the launches need is there. Throws Damage.
void verify(const Process& process, const std::function<void(std::uint64_t bytes)>& progress);

}  // namespace reprise::capture
