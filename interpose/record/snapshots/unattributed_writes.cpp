#include "record/snapshots/unattributed_writes.hpp"

#include "analysis/buffers.hpp"

namespace reprise::interpose {
namespace {

using Kind = AuditEntry::Kind;

constexpr std::size_t kMostReported = 20;  // allocations

bool is_sound(const AuditEntry& entry, const Snapshot* snapshot) {
  return snapshot != nullptr && (snapshot->overlaps & snapshot::kOverlapsSnapshot) == 0 && !*entry.has_neighbours;
}

std::string describe(const capture::Allocation& allocation, const capture::UnattributedWrite& write,
                     std::uint64_t next_launch) {
  const std::string what =
      fmt::format("{} changed in the 64 KiB from offset {}{}", analysis::allocation_label(allocation), write.offset,
                  write.chunks > 1 ? " and beyond" : "");
  if (write.first_launch >= next_launch)
    return fmt::format("{} {}, and no launch or copy explains it", what,
                       next_launch == 0 ? "before launch 0" : fmt::format("after launch {}", next_launch - 1));
  const std::string when = write.first_launch + 1 == next_launch
                               ? fmt::format("launch {}", write.first_launch)
                               : fmt::format("launches {}-{}", write.first_launch, next_launch - 1);
  return fmt::format(
      "{} during {}, with no copy there and no pointer that leads there; record with --scope all to find the writer",
      what, when);
}

}  // namespace

void UnattributedWriteFinder::note_allocation(const capture::Allocation& allocation) {
  if (!allocation.physical) return;
  std::set<std::uint32_t>& mappings = mappings_[*allocation.physical];
  if (!mappings.empty()) aliased_.insert({*mappings.begin(), allocation.id});
  mappings.insert(allocation.id);
}

void UnattributedWriteFinder::note_free(const capture::Allocation& allocation) {
  aliased_.erase(allocation.id);
  if (!allocation.physical) return;
  std::set<std::uint32_t>& mappings = mappings_[*allocation.physical];
  mappings.erase(allocation.id);
  if (mappings.empty()) mappings_.erase(*allocation.physical);
}

void UnattributedWriteFinder::Knowledge::note_writes(const std::vector<snapshot::ChunkSpan>& spans) {
  for (const snapshot::ChunkSpan& span : spans) {
    std::vector<bool>& chunks = written[span.allocation];
    chunks.resize(std::max<std::size_t>(chunks.size(), span.first + span.count));
    std::fill_n(chunks.begin() + span.first, span.count, true);
  }
}

// Others write shared memory, reprise writes the copies of arrays, and an alias changes with its twin.
bool UnattributedWriteFinder::can_tell(const capture::Allocation& allocation) const {
  return !is_shared(allocation.kind) && !allocation.array && !aliased_.contains(allocation.id);
}

UnattributedWriteFinder::Notes UnattributedWriteFinder::find(const Knowledge& known, const Snapshot& snapshot,
                                                             const capture::MemoryState& memory) {
  std::map<std::uint32_t, capture::UnattributedWrite> writes;
  for (const Snapshot::Chunk& chunk : snapshot.chunks) {
    const capture::Allocation* allocation = chunk.is_first_seen ? memory.find(chunk.allocation) : nullptr;
    if (allocation == nullptr || !can_tell(*allocation)) continue;
    const auto seen = known.seen_at.find(allocation->id);
    const auto seen_at = seen != known.seen_at.end() ? seen->second : known.all_seen_at;
    const std::uint64_t offset = chunk.address - allocation->address;
    const auto written = known.written.find(allocation->id);
    if (!seen_at || (written != known.written.end() && offset / kChunkSize < written->second.size() &&
                     written->second[offset / kChunkSize]))
      continue;
    capture::UnattributedWrite& write =
        writes.try_emplace(allocation->id, capture::UnattributedWrite{allocation->id, offset, 0, *seen_at})
            .first->second;
    write.offset = std::min(write.offset, offset);
    ++write.chunks;
  }
  Notes notes;
  for (const auto& [id, write] : writes)
    if (reported_.size() < kMostReported && reported_.insert(id).second)
      notes.push_back({describe(*memory.find(id), write, next_launch_), {}, next_launch_, {}, write});
  return notes;
}

UnattributedWriteFinder::Notes UnattributedWriteFinder::follow(const AuditEntry& entry, const Snapshot* audit,
                                                               std::optional<std::uint64_t> launch,
                                                               const capture::MemoryState& memory) {
  Knowledge& known = contexts_[entry.context];
  if (entry.lost_track) known = {};
  known.note_writes(entry.written);
  std::vector<snapshot::ChunkSpan>& unsettled = unsettled_[entry.context];
  if (entry.kind == Kind::closing || entry.kind == Kind::partial) {
    unsettled.insert(unsettled.end(), entry.written.begin(), entry.written.end());
  } else {
    unsettled.clear();
  }
  if (entry.kind == Kind::none) return {};
  if (!is_sound(entry, audit)) known = {};
  if (audit == nullptr) return {};

  Notes notes = find(known, *audit, memory);
  if (entry.kind == Kind::partial) return notes;
  audited_ += entry.kind == Kind::baseline ? 0 : known.unaudited;
  // If something overlaps with this audit, the snapshot before the launch says so too.
  next_launch_ = launch.value_or(next_launch_);
  known = {launch || known.all_seen_at ? std::optional{next_launch_} : std::nullopt};
  known.note_writes(unsettled);
  return notes;
}

UnattributedWriteFinder::Notes UnattributedWriteFinder::check_launch(const AuditEntry& entry, const Snapshot* before,
                                                                     const Snapshot* after,
                                                                     std::optional<std::uint64_t> launch,
                                                                     const capture::MemoryState& memory) {
  Knowledge& known = contexts_[entry.context];
  if (!is_sound(entry, before)) known = {};
  Notes notes = before != nullptr ? find(known, *before, memory) : Notes{};
  if (!launch) return notes;
  next_launch_ = *launch + 1;
  if (before == nullptr || !is_sound(entry, after)) {
    known = {};
    return notes;
  }
  known.unaudited += known.all_seen_at.has_value();
  for (const std::uint32_t allocation : before->reached) {
    known.seen_at[allocation] = next_launch_;
    known.written.erase(allocation);
  }
  return notes;
}

}  // namespace reprise::interpose
