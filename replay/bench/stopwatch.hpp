#pragma once

#include "replay/worker/replay_context.hpp"

namespace reprise::replay {

// A copy on the GPU of some chunks, so that putting them back takes no longer than writing them did.
class Stash {
 public:
  // Memory must hold the launch's inputs.
  Stash(const ReplayContext& context, const std::set<ChunkKey>& chunks);
  Stash(Stash&&) = delete;
  ~Stash();

  void restore() const { copy(true); }

 private:
  void copy(bool is_back) const;

  const Gpu& gpu_;
  std::vector<capture::AddressRange> runs_;
  CUdeviceptr room_ = 0;
};

// Times single runs of a launch, in microseconds. Each starts from the stash, and leaves its result in memory.
class Stopwatch {
 public:
  Stopwatch(ReplayContext& context, bool evicts_cache);

  // Between two events, with the launch queued before the first.
  double gpu_time(const Setup& setup, const Stash& inputs);
  // From the call that launches it to the return of the wait for it.
  double host_time(const Setup& setup, const Stash& inputs);

 private:
  PreparedLaunch enter(const Setup& setup, const Stash& inputs);
  void leave(const Setup& setup) const;

  ReplayContext& context_;
  const Gpu& gpu_;
  CUevent start_ = nullptr;
  CUevent end_ = nullptr;
  PinnedMemory gate_;
  std::uint32_t turn_ = 0;
  CUfunction evict_ = nullptr;
  CUdeviceptr zeros_ = 0;
  unsigned zero_words_ = 0;
};

}  // namespace reprise::replay
