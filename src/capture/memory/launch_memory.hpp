#pragma once

#include "capture/memory/labels.hpp"
#include "capture/memory/memory_state.hpp"

namespace reprise::capture {

// One launch with the memory on each side of it, from a capture or from a recording in progress.
class LaunchMemory {
 public:
  const ProcessInfo& info() const { return info_; }
  const Launch& launch() const { return launch_; }
  virtual const Kernel& kernel() const = 0;
  virtual const Labels& labels() const = 0;
  // Memory just before the launch.
  const MemoryState& memory() const { return memory_; }
  // What changed since the launch before, and what this one changed; each sorted by allocation and chunk.
  const StateChange& before() const { return before_; }
  const StateChange& after() const { return after_; }

  // Whether the launch's snapshots covered the allocation.
  bool in_scope(const Allocation& allocation) const;
  // The same for every launch of its context, whatever that points to.
  bool is_always_in_scope(const Allocation& allocation) const;
  Hash hash_after(std::uint32_t allocation, std::uint32_t chunk) const;
  // Exactly `size` bytes. Any number of threads may call it.
  virtual Bytes read_chunk(Hash hash, std::uint64_t size) const = 0;

 protected:
  explicit LaunchMemory(const ProcessInfo& info) : info_{info} {}
  ~LaunchMemory() = default;

  static StateChange sorted(StateChange change);

  const ProcessInfo& info_;
  MemoryState memory_;
  Launch launch_;
  StateChange before_;
  StateChange after_;
};

}  // namespace reprise::capture
