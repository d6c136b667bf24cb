#pragma once

#include <set>
#include <unordered_map>

#include "capture/memory/memory_state.hpp"
#include "record/snapshots/auditor.hpp"
#include "record/snapshots/ring_drainer.hpp"

namespace reprise::interpose {

// Reads audits and the snapshots before launches, in order, and finds the changes that no launch or copy explains.
// Where it cannot be sure, it says nothing.
class UnattributedWriteFinder {
 public:
  using Notes = std::vector<capture::Note>;

  void note_allocation(const capture::Allocation& allocation);
  void note_free(const capture::Allocation& allocation);
  // `audit` is null if the entry has none, or it was lost. `launch` is the one that comes next, where that is known.
  Notes follow(const AuditEntry& entry, const Snapshot* audit, std::optional<std::uint64_t> launch,
               const capture::MemoryState& memory);
  // Comes after the launch's entry. Each snapshot is null if it was lost, and `launch` empty if the driver refused it.
  Notes check_launch(const AuditEntry& entry, const Snapshot* before, const Snapshot* after,
                     std::optional<std::uint64_t> launch, const capture::MemoryState& memory);

  // The launches with a full scan on each side, and nothing unrecorded in between.
  std::uint64_t audited() const { return audited_; }

 private:
  // Moments are given by the launch that came next.
  struct Knowledge {
    std::optional<std::uint64_t> all_seen_at{};
    std::unordered_map<std::uint32_t, std::uint64_t> seen_at{};      // by allocation, if that was later
    std::unordered_map<std::uint32_t, std::vector<bool>> written{};  // its chunks, since it was seen
    std::uint64_t unaudited = 0;

    void note_writes(const std::vector<snapshot::ChunkSpan>& spans);
  };

  bool can_tell(const capture::Allocation& allocation) const;
  Notes find(const Knowledge& known, const Snapshot& snapshot, const capture::MemoryState& memory);

  std::map<std::uint32_t, Knowledge> contexts_;
  // By context, the writes since its last launch. An audit may have seen them in part.
  std::map<std::uint32_t, std::vector<snapshot::ChunkSpan>> unsettled_;
  std::unordered_map<std::uint32_t, std::set<std::uint32_t>> mappings_;  // by physical memory
  std::set<std::uint32_t> aliased_;
  std::set<std::uint32_t> reported_;
  std::uint64_t next_launch_ = 0;
  std::uint64_t audited_ = 0;
};

}  // namespace reprise::interpose
