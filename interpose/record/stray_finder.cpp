#include "record/stray_finder.hpp"

#include "diff/difference.hpp"

namespace reprise::interpose {
namespace {

using Kind = AuditTrail::Kind;

constexpr std::size_t kMostReported = 20;  // allocations

bool is_sound(const AuditTrail& trail, const Snapshot* snapshot) {
  return snapshot != nullptr && (snapshot->overlaps & snapshot::kOverlapsSnapshot) == 0 && !*trail.has_neighbours;
}

std::string describe(const capture::Allocation& allocation, const capture::Stray& stray, std::uint64_t next_launch) {
  const std::string what = fmt::format("{} changed in the 64 KiB from offset {}{}", diff::allocation_label(allocation),
                                       stray.offset, stray.chunks > 1 ? " and beyond" : "");
  if (stray.first_launch >= next_launch)
    return fmt::format("{} {}, and no launch or copy explains it", what,
                       next_launch == 0 ? "before launch 0" : fmt::format("after launch {}", next_launch - 1));
  const std::string when = stray.first_launch + 1 == next_launch
                               ? fmt::format("launch {}", stray.first_launch)
                               : fmt::format("launches {}-{}", stray.first_launch, next_launch - 1);
  return fmt::format(
      "{} during {}, with no copy there and no pointer that leads there; record with --scope all to find the writer",
      what, when);
}

}  // namespace

void StrayFinder::note_allocation(const capture::Allocation& allocation) {
  if (!allocation.physical) return;
  std::set<std::uint32_t>& mappings = mappings_[*allocation.physical];
  if (!mappings.empty()) aliased_.insert({*mappings.begin(), allocation.id});
  mappings.insert(allocation.id);
}

void StrayFinder::note_free(const capture::Allocation& allocation) {
  aliased_.erase(allocation.id);
  if (!allocation.physical) return;
  std::set<std::uint32_t>& mappings = mappings_[*allocation.physical];
  mappings.erase(allocation.id);
  if (mappings.empty()) mappings_.erase(*allocation.physical);
}

void StrayFinder::Knowledge::note_writes(const std::vector<snapshot::ChunkSpan>& spans) {
  for (const snapshot::ChunkSpan& span : spans) {
    std::vector<bool>& chunks = written[span.allocation];
    chunks.resize(std::max<std::size_t>(chunks.size(), span.first + span.count));
    std::fill_n(chunks.begin() + span.first, span.count, true);
  }
}

// Others write shared memory, reprise writes the copies of arrays, and an alias changes with its twin.
bool StrayFinder::can_tell(const capture::Allocation& allocation) const {
  return !is_shared(allocation.kind) && !allocation.array && !aliased_.contains(allocation.id);
}

StrayFinder::Notes StrayFinder::find(const Knowledge& known, const Snapshot& snapshot,
                                     const capture::MemoryState& memory) {
  std::map<std::uint32_t, capture::Stray> strays;
  for (const Snapshot::Chunk& chunk : snapshot.chunks) {
    const capture::Allocation* allocation = chunk.is_news ? memory.find(chunk.allocation) : nullptr;
    if (allocation == nullptr || !can_tell(*allocation)) continue;
    const auto seen = known.seen_at.find(allocation->id);
    const auto seen_at = seen != known.seen_at.end() ? seen->second : known.all_seen_at;
    const std::uint64_t offset = chunk.address - allocation->address;
    const auto written = known.written.find(allocation->id);
    if (!seen_at || (written != known.written.end() && offset / kChunkSize < written->second.size() &&
                     written->second[offset / kChunkSize]))
      continue;
    capture::Stray& stray =
        strays.try_emplace(allocation->id, capture::Stray{allocation->id, offset, 0, *seen_at}).first->second;
    stray.offset = std::min(stray.offset, offset);
    ++stray.chunks;
  }
  Notes notes;
  for (const auto& [id, stray] : strays)
    if (reported_.size() < kMostReported && reported_.insert(id).second)
      notes.push_back({describe(*memory.find(id), stray, next_launch_), {}, next_launch_, {}, stray});
  return notes;
}

StrayFinder::Notes StrayFinder::follow(const AuditTrail& trail, const Snapshot* audit,
                                       std::optional<std::uint64_t> launch, const capture::MemoryState& memory) {
  Knowledge& known = contexts_[trail.context];
  if (trail.is_blind) known = {};
  known.note_writes(trail.written);
  std::vector<snapshot::ChunkSpan>& unsettled = unsettled_[trail.context];
  if (trail.kind == Kind::closing || trail.kind == Kind::partial) {
    unsettled.insert(unsettled.end(), trail.written.begin(), trail.written.end());
  } else {
    unsettled.clear();
  }
  if (trail.kind == Kind::none) return {};
  if (!is_sound(trail, audit)) known = {};
  if (audit == nullptr) return {};

  Notes notes = find(known, *audit, memory);
  if (trail.kind == Kind::partial) return notes;
  audited_ += trail.kind == Kind::baseline ? 0 : known.unaudited;
  // If something overlaps with this audit, the snapshot before the launch says so too.
  next_launch_ = launch.value_or(next_launch_);
  known = {launch || known.all_seen_at ? std::optional{next_launch_} : std::nullopt};
  known.note_writes(unsettled);
  return notes;
}

StrayFinder::Notes StrayFinder::check_launch(const AuditTrail& trail, const Snapshot* before, const Snapshot* after,
                                             std::optional<std::uint64_t> launch, const capture::MemoryState& memory) {
  Knowledge& known = contexts_[trail.context];
  if (!is_sound(trail, before)) known = {};
  Notes notes = before != nullptr ? find(known, *before, memory) : Notes{};
  if (!launch) return notes;
  next_launch_ = *launch + 1;
  if (before == nullptr || !is_sound(trail, after)) {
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
