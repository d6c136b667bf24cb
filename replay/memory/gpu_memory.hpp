#pragma once

#include <set>

#include "analysis/buffers.hpp"
#include "replay/memory/guards.hpp"
#include "replay/memory/reach.hpp"
#include "snapshot/scanner.hpp"

namespace reprise::replay {

using analysis::ChunkKey;
using Chunks = std::map<ChunkKey, Bytes>;

class AllocationError : public Error {
 public:
  AllocationError(const std::string& message, std::uint32_t allocation) : Error{message}, allocation_{allocation} {}
  std::uint32_t allocation() const { return allocation_; }

 private:
  std::uint32_t allocation_;
};

// The recorded memory on the GPU. It knows the hash of every chunk there, so going from launch to launch moves only
// the chunks that differ, and comparing moves none.
class GpuMemory {
 public:
  // Watches the cursor, which must not have moved yet. With `reach_first`, it leaves out what a launch does not seem to
  // reach, until it is widened.
  GpuMemory(const Gpu& gpu, AddressSpace& space, capture::Cursor& cursor, bool reach_first);

  // Whether something in the launch's scope is left out.
  bool is_partial() const { return reach_first_ && !absent_.empty(); }
  void widen() { reach_first_ = false; }

  // Maps the allocations in the launch's scope, and drops those that have been freed. Throws AllocationError.
  void reserve();
  // Makes them hold the launch's "before", and checks that they do.
  void restore();
  // Fills what lies outside the launch's scope with a pattern, to find out whether the launch reads it.
  void poison_out_of_scope();
  // Until the next restore().
  void overwrite(const Chunks& chunks);

  // The chunks in scope that now differ from the recorded "after". Allocations that were `written_by_others` are to
  // stay as they were before.
  std::vector<ChunkKey> compare(std::span<const std::uint32_t> written_by_others = {});
  // And from the recorded "before", in order.
  std::vector<ChunkKey> stale_chunks();
  // Learns what memory holds, whatever wrote it. Returns what has changed since the last scan, in any order.
  std::vector<capture::ChunkChange> rescan();
  // Tells the scanner of the allocations that have come and gone.
  void update_scanner() { scanner_.update_tables(gpu_.stream); }
  const capture::MemoryState& held() const { return held_; }
  // What compare() found written where the recording has no allocation.
  struct Overrun {
    std::uint64_t address;
    std::uint64_t bytes;
  };
  const std::optional<Overrun>& overrun() const { return overrun_; }
  // Equal for two results that differ from the recording in the same way.
  Hash fingerprint(const std::vector<ChunkKey>& different) const;
  Hash hash(ChunkKey key) const { return held_.hash(key.allocation, key.chunk); }
  Chunks read(const std::vector<ChunkKey>& keys);

  const snapshot::Scanner& scanner() const { return scanner_; }

 private:
  bool in_scope(std::uint32_t allocation) const { return cursor_.in_scope(*held_.find(allocation)); }
  void drop(const capture::Allocation& allocation);
  void make_resident(std::uint32_t id);
  bool admit(AllocationIds reached);
  void upload(std::span<const ChunkKey> keys, AllocationIds& pointed_to);
  void send(std::span<const ChunkKey> keys);  // from the staging memory
  // Calls copy(address, staging, size) for each run of neighbouring chunks.
  void each_run(std::span<const ChunkKey> keys,
                const std::function<CUresult(CUdeviceptr, std::byte*, std::size_t)>& copy);
  // Returns the addresses of the guards' chunks that changed.
  std::set<std::uint64_t> collect_snapshot(std::vector<capture::ChunkChange>* changes = nullptr);
  void check_guards(const std::set<std::uint64_t>& changed);

  const Gpu& gpu_;
  AddressSpace& space_;
  const capture::Cursor& cursor_;
  snapshot::Scanner scanner_;
  Guards guards_;
  std::optional<Overrun> overrun_;
  std::vector<capture::AddressRange> poisoned_;
  PinnedMemory staging_;
  std::uint64_t ring_position_ = 0;
  bool reach_first_;
  capture::MemoryState held_;
  AllocationIds come_or_gone_;  // since the last reserve()
  AllocationIds absent_;        // in the scope of every launch, and not held
  // By allocation, the chunks where the GPU and the recording may disagree.
  std::map<std::uint32_t, std::set<std::uint32_t>> suspects_;
};

}  // namespace reprise::replay
