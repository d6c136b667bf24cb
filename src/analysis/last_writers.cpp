#include "analysis/last_writers.hpp"

namespace reprise::analysis {
namespace {

using capture::AddressRange;
using capture::Allocation;

// A chunk that holds the ends of buffers has many writers. One in the middle of a buffer seldom has more than one.
constexpr std::size_t kSharedDepth = 48;
constexpr std::size_t kInnerDepth = 4;

AddressRange overlap(AddressRange first, AddressRange second) {
  return {std::max(first.start, second.start), std::min(first.end, second.end)};
}

bool is_empty(AddressRange range) { return range.start >= range.end; }

bool copy_covers(const capture::Call& copy, std::uint64_t address) {
  std::uint64_t offset = address - copy.address.value();
  if (offset >= copy.size.value()) return false;
  if (!copy.rows) return true;
  const capture::Rows& rows = *copy.rows;
  if (rows.depth > 1 && rows.layer_pitch != 0) offset %= rows.layer_pitch;
  return rows.pitch == 0 ? offset < rows.width : offset / rows.pitch < rows.height && offset % rows.pitch < rows.width;
}

// Most calls say it by their names. A copy from an array has no source.
bool is_from_host(const capture::Call& copy, const capture::MemoryState& memory) {
  const auto is_named = [&](std::string_view part) { return copy.name.find(part) != std::string::npos; };
  if (copy.value || is_named("Memset") || is_named("Hto")) return true;
  if (!copy.source || is_named("Dto") || is_named("Peer")) return false;
  const Allocation* source = memory.holding(*copy.source);
  return source == nullptr || is_host_writable(source->kind);
}

template <class Counts>
AddressRange trimmed_to(AddressRange range, const Counts& counts) {
  while (!is_empty(range) && !counts(range.start)) ++range.start;
  while (!is_empty(range) && !counts(range.end - 1)) --range.end;
  return range;
}

AddressRange copied_part(const capture::Call& copy, AddressRange range) {
  return trimmed_to(overlap(range, {copy.address.value(), copy.address.value() + copy.size.value()}),
                    [&](std::uint64_t address) { return copy_covers(copy, address); });
}

}  // namespace

std::uint64_t Writer::copied() const {
  return copy.rows ? copy.rows->width * copy.rows->height * copy.rows->depth : copy.size.value_or(0);
}

LastWriters::Shared LastWriters::make(Writer writer) {
  writer.order = ++order_;
  return std::make_shared<const Writer>(std::move(writer));
}

bool LastWriters::is_kept(const Allocation& allocation, std::uint32_t chunk) const {
  const std::uint64_t start = allocation.address + capture::chunk_offset(chunk);
  return !focus_ || !is_empty(overlap(*focus_, {start, start + capture::chunk_size(allocation, chunk)}));
}

LastWriters::AllocationLog& LastWriters::log_of(const capture::Cursor& cursor, const Allocation& allocation) {
  const auto [entry, is_new] = allocations_.try_emplace(allocation.id);
  AllocationLog& log = entry->second;
  if (!is_new) return log;
  log.origin = make({starts_late_ ? Writer::Kind::forgotten : Writer::Kind::allocation, cursor.launch().number});
  for (const auto& [chunk, hash] : cursor.memory().entries().at(allocation.id).chunks.nonzero())
    if (is_kept(allocation, chunk)) log.chunks[chunk] = {hash, hash, {}};
  return log;
}

void LastWriters::add_before(const capture::Cursor& cursor) {
  const auto& live = cursor.memory().entries();
  for (const bool of_parts : {false, true}) {
    std::uint32_t& next = next_ids_.at(of_parts);
    for (auto entry = live.lower_bound(next); entry != live.end() && capture::is_part(entry->first) == of_parts;
         ++entry) {
      log_of(cursor, entry->second.allocation);
      next = entry->first + 1;
    }
  }
  starts_late_ = false;
  if (!focus_ && allocations_.size() > 2 * live.size())
    std::erase_if(allocations_, [&](const auto& entry) { return !live.contains(entry.first); });
  for (const capture::Call& call : cursor.copies()) add_copy(cursor, call);
  if (!cursor.launch().before) return;
  add_unexplained(cursor);
  last_snapshots_[cursor.launch().context] = cursor.launch().number;
  for (const std::uint32_t id : cursor.before().reached)
    if (const Allocation* allocation = cursor.memory().find(id))
      log_of(cursor, *allocation).last_reached = cursor.launch().number;
}

void LastWriters::add_copy(const capture::Cursor& cursor, const capture::Call& call) {
  const AddressRange whole{call.address.value(),
                           *call.address + std::min(call.size.value(), capture::kLargestAllocation)};
  Shared writer;
  // It may run on through several mappings.
  const Allocation* target = nullptr;
  for (std::uint64_t at = whole.start; at < whole.end && (target = cursor.memory().holding(at)) != nullptr;) {
    const auto chunk = static_cast<std::uint32_t>((at - target->address) / kChunkSize);
    const bool is_inner = at != whole.start && whole.end - at > kChunkSize && !call.rows;
    at = target->address + capture::chunk_offset(chunk) + capture::chunk_size(*target, chunk);
    if (!is_kept(*target, chunk)) continue;
    ChunkLog& log = log_of(cursor, *target).chunks[chunk];
    if (!writer) {
      writer = make({.kind = Writer::Kind::copy,
                     .launch = cursor.launch().number,
                     .origin = focus_ ? origin_of(cursor.process(), call) : capture::Origin{},
                     .copy = call,
                     .is_from_host = is_from_host(call, cursor.memory())});
    }
    log.versions.push_back({writer, {}, {}});
    trim(log, is_inner ? kInnerDepth : kSharedDepth);
  }
}

// Memory outside a launch's scope is seen again only later, so the copies since it was last seen may explain a change.
void LastWriters::add_unexplained(const capture::Cursor& cursor) {
  const capture::Launch& launch = cursor.launch();
  Shared writer;
  for (const capture::ChunkChange& change : cursor.before().chunks) {
    const Allocation& allocation = *cursor.memory().find(change.allocation);
    if (!is_kept(allocation, change.chunk)) continue;
    AllocationLog& owner = log_of(cursor, allocation);
    ChunkLog& log = owner.chunks[change.chunk];
    if (log.last == change.hash) continue;
    std::optional<std::uint64_t> seen = owner.last_reached;
    if (const auto last = last_snapshots_.find(launch.context);
        last != last_snapshots_.end() && cursor.is_always_in_scope(allocation) && last->second >= owner.origin->launch)
      seen = last->second;
    if (!seen && log.last.is_zero()) {
      log.first = log.last = change.hash;
      continue;
    }
    if (!writer) writer = make({Writer::Kind::unrecorded, launch.number});
    auto place = log.versions.end();
    while (place != log.versions.begin() && std::prev(place)->writer->kind == Writer::Kind::copy &&
           (!seen || std::prev(place)->writer->launch > *seen))
      --place;
    log.versions.insert(place, {writer, std::exchange(log.last, change.hash), change.hash});
    trim(log, kSharedDepth);
  }
}

void LastWriters::add_launch(const capture::Cursor& cursor, Writer::Result result) {
  has_different_launch_ |= result == Writer::Result::different;
  const capture::Launch& launch = cursor.launch();
  const std::vector<capture::ChunkChange>& changed = cursor.after().chunks;
  Shared writer;
  for (std::size_t i = 0; i < changed.size(); ++i) {
    const auto& [id, chunk, hash] = changed[i];
    const Allocation& allocation = *cursor.memory().find(id);
    if (!is_kept(allocation, chunk)) continue;
    ChunkLog& log = log_of(cursor, allocation).chunks[chunk];
    if (!writer) {
      Writer own{.kind = Writer::Kind::launch,
                 .launch = launch.number,
                 .kernel = &cursor.kernel(),
                 .result = result,
                 .overlapped = launch.overlapped.has_value()};
      for (const auto& pointer : capture::argument_pointers(cursor.kernel(), launch, cursor.memory()))
        own.pointers.push_back(pointer.value);
      if (focus_) own.origin = origin_of(cursor.process(), launch);
      writer = make(std::move(own));
    }
    log.versions.push_back({writer, cursor.memory().hash(id, chunk), hash});
    log.last = hash;
    const auto is_next = [&](std::size_t first) {
      return changed[first].allocation == changed[first + 1].allocation &&
             changed[first].chunk + 1 == changed[first + 1].chunk;
    };
    trim(log, i != 0 && i + 1 != changed.size() && is_next(i - 1) && is_next(i) ? kInnerDepth : kSharedDepth);
  }
}

// A loop's launches overwrite their own results, so the oldest that came again goes first. A query sees the gap.
void LastWriters::trim(ChunkLog& log, std::size_t depth) const {
  std::vector<Version>& versions = log.versions;
  if (focus_ || versions.size() <= depth) return;
  const Writer& newest = *versions.back().writer;
  auto dropped = std::ranges::find_if(versions, [&](const Version& version) {
    const Writer& old = *version.writer;
    return old.kernel == newest.kernel && old.kind == newest.kind && old.pointers == newest.pointers &&
           old.copy.address == newest.copy.address && old.copy.size == newest.copy.size;
  });
  if (dropped + 1 == versions.end()) dropped = versions.begin();
  // Without the copy, the version that holds its bytes would pass for the host's.
  const auto end = dropped + 1;
  if (dropped->writer->kind == Writer::Kind::copy) {
    auto below = dropped;
    while (below != versions.begin() && below->writer->kind == Writer::Kind::copy) --below;
    if (below->writer->kind == Writer::Kind::unrecorded && below->writer->launch >= dropped->writer->launch) {
      std::rotate(below, below + 1, end);
      --dropped;
    }
  }
  versions.erase(dropped, end);
  log.has_forgotten = true;
}

void LastWriters::add_changes(const capture::Process& process, const AllocationLog& owner, const ChunkLog& log,
                              std::uint64_t base, AddressRange range, std::size_t most,
                              std::vector<Change>& found) const {
  const std::size_t enough = found.size() + most;
  std::vector<const Writer*> copies;  // between the version at hand and the next
  const auto add = [&](const Shared& writer, Hash before, Hash after, std::uint64_t last_launch) {
    if (before == after) return;
    std::erase_if(copies, [&](const Writer* copy) { return copy->launch > last_launch; });
    AddressRange span = range;
    if (process.info().state == capture::StateLevel::full) {
      const Bytes old_bytes = process.chunks().read(before, kChunkSize);
      const Bytes new_bytes = process.chunks().read(after, kChunkSize);
      span = trimmed_to(range, [&](std::uint64_t address) {
        return old_bytes[address - base] != new_bytes[address - base] &&
               std::ranges::none_of(copies, [&](const Writer* copy) { return copy_covers(copy->copy, address); });
      });
    } else if (!copies.empty()) {
      return;
    }
    if (!is_empty(span)) found.push_back({writer, span});
  };
  // Versions that do not join up had others between them, or a snapshot that belongs to no launch.
  Hash next = log.last;
  Shared later;
  const auto add_gap = [&](Hash before) {
    const Writer::Kind kind = log.has_forgotten ? Writer::Kind::forgotten : Writer::Kind::unrecorded;
    if (before != next)
      add(std::make_shared<const Writer>(Writer{kind, later ? later->launch : 0, later ? later->order : order_}),
          before, next, UINT64_MAX);
  };
  for (auto version = log.versions.rbegin(); version != log.versions.rend() && found.size() < enough; ++version) {
    const Shared& writer = version->writer;
    if (writer->kind == Writer::Kind::copy) {
      copies.push_back(writer.get());
      if (const AddressRange span = copied_part(writer->copy, range); !is_empty(span)) found.push_back({writer, span});
      continue;
    }
    add_gap(version->after);
    if (writer->kind == Writer::Kind::launch) copies.clear();
    add(writer, version->before, version->after, writer->launch);
    copies.clear();
    next = version->before;
    later = writer;
  }
  if (found.size() >= enough) return;
  add_gap(log.first);
  if (log.has_forgotten)
    found.push_back({std::make_shared<const Writer>(Writer{.order = owner.origin->order + 1}), range});
}

std::vector<Change> LastWriters::changes(const capture::Process& process, const Allocation& allocation,
                                         AddressRange range, std::size_t most) const {
  range = overlap(range, allocation.extent());
  const auto owner = allocations_.find(allocation.id);
  if (owner == allocations_.end()) return {{std::make_shared<const Writer>(), range}};
  std::vector<Change> found;
  for (std::uint64_t base = allocation.address + round_down(range.start - allocation.address, kChunkSize);
       base < range.end; base += kChunkSize) {
    const auto log = owner->second.chunks.find(static_cast<std::uint32_t>((base - allocation.address) / kChunkSize));
    if (log != owner->second.chunks.end())
      add_changes(process, owner->second, log->second, base, overlap(range, {base, base + kChunkSize}), most, found);
  }
  std::ranges::stable_sort(found, std::greater{}, [](const Change& change) { return change.writer->order; });
  std::vector<Change> merged;
  for (Change& change : found) {
    if (!merged.empty() && merged.back().writer == change.writer) {
      merged.back().span.end = change.span.end;
    } else {
      merged.push_back(std::move(change));
    }
  }
  merged.push_back({owner->second.origin, range});
  merged.resize(std::min(most, merged.size()));
  return merged;
}

std::vector<HistoryEntry> history_of(const capture::Process& process, std::uint64_t launch,
                                     capture::AddressRange range) {
  constexpr std::size_t kMostWriters = 8;
  LastWriters writers{range};
  std::vector<capture::Allocation> holders;  // one after another, where the address was used again
  for (capture::Cursor cursor{process}; cursor.next() && cursor.launch().number <= launch;) {
    writers.add_before(cursor);
    if (cursor.launch().number < launch) writers.add_launch(cursor, Writer::Result::equal);
    const capture::Allocation* holder = cursor.memory().holding(range.start);
    if (holder == nullptr) continue;
    std::erase_if(holders, [&](const capture::Allocation& known) { return known.id == holder->id; });
    if (holders.size() == kMostWriters) holders.erase(holders.begin());
    holders.push_back(*holder);
  }
  std::vector<HistoryEntry> entries;
  for (; !holders.empty() && entries.size() < kMostWriters; holders.pop_back())
    for (Change& change : writers.changes(process, holders.back(), range, kMostWriters - entries.size()))
      if (change.writer->kind != Writer::Kind::allocation || !capture::is_part(holders.back().id) ||
          holders.size() == 1)
        entries.push_back({std::move(change), is_shared(holders.back().kind)});
  return entries;
}

}  // namespace reprise::analysis
