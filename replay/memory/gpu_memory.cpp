#include "replay/memory/gpu_memory.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "diff/compare/difference.hpp"

namespace reprise::replay {
namespace {

constexpr std::size_t kBatch = 1024;  // chunks

template <class Visit>
void each_batch(std::span<const ChunkKey> keys, const Visit& visit) {
  for (; !keys.empty(); keys = keys.subspan(std::min(kBatch, keys.size())))
    visit(keys.first(std::min(kBatch, keys.size())));
}

}  // namespace

GpuMemory::GpuMemory(const Gpu& gpu, AddressSpace& space, capture::Cursor& cursor, bool reach_first)
    : gpu_{gpu},
      space_{space},
      cursor_{cursor},
      scanner_{gpu.device, gpu.properties, {}, gpu.stream},
      guards_{gpu, space, scanner_},
      staging_{gpu.device, kBatch * kChunkSize},
      reach_first_{reach_first} {
  cursor.watch_allocations([this](std::uint32_t id) {
    come_or_gone_.insert(id);
    // One that came and went between two launches need not be remembered.
    if (cursor_.memory().find(id) == nullptr && held_.find(id) == nullptr && !absent_.contains(id))
      come_or_gone_.erase(id);
  });
  cursor.watch([this](const capture::ChunkChange& change) {
    if (held_.find(change.allocation) != nullptr) suspects_[change.allocation].insert(change.chunk);
  });
}

void GpuMemory::drop(const capture::Allocation& allocation) {
  scanner_.remove(allocation.address);
  guards_.give_back(allocation.extent());
  space_.unmap(allocation.address, allocation.size);
  suspects_.erase(allocation.id);
  held_.remove(allocation.id);
}

void GpuMemory::make_resident(std::uint32_t id) {
  const capture::MemoryState::Entry& entry = cursor_.memory().entries().at(id);
  const capture::Allocation& allocation = entry.allocation;
  // In a forward replay, no snapshot follows that would bring back what an alias holds.
  const bool keeps_contents = cursor_.info().state == capture::StateLevel::checkpoint && space_.is_alias(allocation);
  try {
    if (allocation.size > gpu_.properties.memory) fail("the GPU has only {}", format_size(gpu_.properties.memory));
    space_.map(allocation);
    guards_.make_way(allocation.extent());
    scanner_.add(allocation.id, allocation.address, allocation.size, false);
  } catch (const Error& error) {
    throw AllocationError{fmt::format("{} ({}) cannot be placed: {}", analysis::allocation_label(allocation),
                                      format_size(allocation.size), error.what()),
                          allocation.id};
  }
  held_.add(allocation);
  absent_.erase(id);
  for (const auto& [chunk, hash] : entry.chunks.nonzero()) suspects_[allocation.id].insert(chunk);
  if (keeps_contents) return;
  gpu_.check(gpu_.device.cuMemsetD8Async(allocation.address, 0, allocation.size, gpu_.stream), "clear GPU memory");
}

// Returns whether any of them was absent.
bool GpuMemory::admit(AllocationIds reached) {
  const auto is_absent = [&](std::uint32_t id) { return absent_.contains(id); };
  if (std::ranges::none_of(reached, is_absent)) return false;
  add_neighbours(cursor_.memory(), reached);
  for (const std::uint32_t id : reached)
    if (is_absent(id)) make_resident(id);
  return true;
}

void GpuMemory::reserve() {
  gpu_.synchronize("finish clearing GPU memory");
  for (const std::uint32_t id : std::exchange(come_or_gone_, {})) {
    if (const capture::Allocation* held = held_.find(id)) drop(*held);
    absent_.erase(id);
    const capture::Allocation* allocation = cursor_.memory().find(id);
    if (allocation != nullptr && cursor_.is_always_in_scope(*allocation)) absent_.insert(id);
  }
  if (is_partial()) admit(reached_directly(cursor_));
  while (!reach_first_ && !absent_.empty()) make_resident(*absent_.begin());
  for (const std::uint32_t id : cursor_.before().reached) {
    const capture::Allocation* allocation = cursor_.memory().find(id);
    if (allocation != nullptr && held_.find(id) == nullptr && cursor_.in_scope(*allocation)) make_resident(id);
  }
}

std::vector<ChunkKey> GpuMemory::stale_chunks() {
  std::vector<ChunkKey> stale;
  for (auto& entry : suspects_) {
    const std::uint32_t id = entry.first;
    if (!in_scope(id)) continue;
    std::erase_if(entry.second,
                  [&](std::uint32_t chunk) { return held_.hash(id, chunk) == cursor_.memory().hash(id, chunk); });
    for (const std::uint32_t chunk : entry.second) stale.push_back({id, chunk});
  }
  std::erase_if(suspects_, [](const auto& entry) { return entry.second.empty(); });
  return stale;
}

void GpuMemory::each_run(std::span<const ChunkKey> keys,
                         const std::function<CUresult(CUdeviceptr, std::byte*, std::size_t)>& copy) {
  for (std::size_t first = 0, last = 0; first < keys.size(); first = ++last) {
    while (last + 1 < keys.size() && keys[last + 1] == ChunkKey{keys[last].allocation, keys[last].chunk + 1}) ++last;
    const capture::Allocation& allocation = *held_.find(keys[first].allocation);
    gpu_.check(copy(allocation.address + capture::chunk_offset(keys[first].chunk), staging_.host() + first * kChunkSize,
                    (last - first) * kChunkSize + capture::chunk_size(allocation, keys[last].chunk)),
               "copy memory between the host and the GPU");
  }
  gpu_.synchronize("copy memory between the host and the GPU");
}

void GpuMemory::upload(std::span<const ChunkKey> keys, AllocationIds& pointed_to) {
  const capture::ChunkReader& chunks = cursor_.process().chunks();
  std::vector<AllocationIds> found(keys.size());
  parallel_for(keys.size(), [&](std::size_t i) {
    const auto [id, chunk] = keys[i];
    const Bytes bytes = chunks.read(cursor_.memory().hash(id, chunk), capture::chunk_size(*held_.find(id), chunk));
    if (is_partial()) follow_pointers(cursor_.memory(), bytes, found[i]);
    std::ranges::copy(bytes, staging_.host() + i * kChunkSize);
  });
  for (AllocationIds& ids : found) pointed_to.merge(ids);
  send(keys);
}

void GpuMemory::send(std::span<const ChunkKey> keys) {
  each_run(keys, [&](CUdeviceptr address, const std::byte* staged, std::size_t size) {
    scanner_.mark_written(address, size);
    return gpu_.device.cuMemcpyHtoDAsync_v2(address, staged, size, gpu_.stream);
  });
}

void GpuMemory::restore() {
  // What is written through one alias shows in the others only once they are scanned, and may undo them.
  for (int rounds = 0; rounds < (space_.has_aliases() ? 2 : 1);) {
    AllocationIds pointed_to;
    each_batch(stale_chunks(), [&](std::span<const ChunkKey> batch) { upload(batch, pointed_to); });
    guards_.lay();
    if (space_.has_aliases()) scanner_.mark_all_written();
    scanner_.before(gpu_.stream, {});
    collect_snapshot();
    rounds = admit(std::move(pointed_to)) ? 0 : rounds + 1;
  }
  if (const auto stale = stale_chunks(); !stale.empty())
    throw AllocationError{fmt::format("{} does not hold what was written to it, at offset {}",
                                      analysis::allocation_label(*held_.find(stale[0].allocation)),
                                      capture::chunk_offset(stale[0].chunk)),
                          stale[0].allocation};
}

void GpuMemory::overwrite(const Chunks& chunks) {
  std::vector<ChunkKey> keys;
  for (const auto& [key, bytes] : chunks) keys.push_back(key);
  each_batch(keys, [&](std::span<const ChunkKey> batch) {
    for (std::size_t i = 0; i < batch.size(); ++i)
      std::ranges::copy(chunks.at(batch[i]), staging_.host() + i * kChunkSize);
    send(batch);
  });
}

void GpuMemory::poison_out_of_scope() {
  constexpr unsigned char kPattern = 0x5a;
  for (const auto& [id, entry] : cursor_.memory().entries()) {
    // What is an alias, or another context's view, may be in scope under another name.
    if (cursor_.in_scope(entry.allocation) ||
        (entry.allocation.context != cursor_.launch().context && held_.holding(entry.allocation.address) != nullptr) ||
        (entry.allocation.physical && space_.has_aliases()))
      continue;
    space_.each_mapped(entry.allocation.address, entry.allocation.size, [&](std::uint64_t address, std::uint64_t size) {
      gpu_.check(gpu_.device.cuMemsetD8Async(address, kPattern, size, gpu_.stream), "fill GPU memory");
      scanner_.mark_written(address, size);
      poisoned_.push_back({address, address + size});
    });
  }
}

std::set<std::uint64_t> GpuMemory::collect_snapshot(std::vector<capture::ChunkChange>* changes) {
  std::set<std::uint64_t> changed_guards;
  constexpr unsigned kPollsBetweenQueries = 1 << 12;
  snapshot::Ring& ring = scanner_.ring();
  for (unsigned polls = 1;; ++polls) {
    const snapshot::RingEntry* published = ring.entry(ring_position_);
    if (published == nullptr) {
      const CUresult status = polls % kPollsBetweenQueries == 0 ? gpu_.device.cuStreamQuery(gpu_.stream) : CUDA_SUCCESS;
      if (status != CUDA_ERROR_NOT_READY) gpu_.check(status, "hash GPU memory");
      std::this_thread::yield();
      continue;
    }
    const snapshot::RingEntry entry = *published;
    ring.consume_up_to(++ring_position_);
    if (entry.kind == snapshot::EntryKind::end) return gpu_.synchronize("hash GPU memory"), changed_guards;
    if (entry.kind != snapshot::EntryKind::changed) continue;
    if (entry.allocation == Guards::kId) {
      changed_guards.insert(entry.address);
      continue;
    }
    const auto chunk = static_cast<std::uint32_t>((entry.address - held_.find(entry.allocation)->address) / kChunkSize);
    const capture::ChunkChange change{entry.allocation, chunk, std::bit_cast<Hash>(entry.hash)};
    held_.apply(change);
    if (changes != nullptr) changes->push_back(change);
    suspects_[entry.allocation].insert(chunk);
  }
}

std::vector<capture::ChunkChange> GpuMemory::rescan() {
  scanner_.mark_all_written();
  scanner_.before(gpu_.stream, {});
  std::vector<capture::ChunkChange> changes;
  collect_snapshot(&changes);
  return changes;
}

// A guard may lie over an allocation that is out of scope, and a write there is no overrun.
void GpuMemory::check_guards(const std::set<std::uint64_t>& changed) {
  overrun_.reset();
  for (const std::uint64_t address : changed) {
    const Bytes bytes = guards_.read(address);
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      if (bytes[at] == Guards::kPattern || cursor_.memory().holding(address + at) != nullptr) continue;
      if (!overrun_) overrun_ = {address + at, 0};
      ++overrun_->bytes;
    }
  }
  for (const std::uint64_t address : changed) guards_.spoil({address, address + 1});
  for (const capture::AddressRange range : std::exchange(poisoned_, {})) guards_.spoil(range);
}

Hash GpuMemory::fingerprint(const std::vector<ChunkKey>& different) const {
  Bytes summary;
  for (const ChunkKey key : different)
    append(summary,
           object_bytes(capture::ChunkChange{key.allocation, key.chunk,
                                             difference_of(hash(key), cursor_.hash_after(key.allocation, key.chunk))}));
  return hash_bytes(summary);
}

std::vector<ChunkKey> GpuMemory::compare(std::span<const std::uint32_t> written_by_others) {
  scanner_.after(gpu_.stream);
  check_guards(collect_snapshot());
  for (const capture::ChunkChange& change : cursor_.after().chunks) {
    if (held_.find(change.allocation) == nullptr)
      fail<capture::Damage>("{} is damaged: launch {} changes memory outside its scope",
                            cursor_.process().files().states().string(), cursor_.launch().number);
    suspects_[change.allocation].insert(change.chunk);
  }
  std::vector<ChunkKey> different;
  for (const auto& [id, chunks] : suspects_) {
    if (!in_scope(id)) continue;
    const bool stays = std::ranges::count(written_by_others, id) != 0;
    for (const std::uint32_t chunk : chunks)
      if (held_.hash(id, chunk) != (stays ? cursor_.memory().hash(id, chunk) : cursor_.hash_after(id, chunk)))
        different.push_back({id, chunk});
  }
  return different;
}

Chunks GpuMemory::read(const std::vector<ChunkKey>& keys) {
  Chunks chunks;
  each_batch(keys, [&](std::span<const ChunkKey> batch) {
    each_run(batch, [&](CUdeviceptr address, std::byte* staged, std::size_t size) {
      return gpu_.device.cuMemcpyDtoHAsync_v2(staged, address, size, gpu_.stream);
    });
    for (std::size_t i = 0; i < batch.size(); ++i)
      chunks[batch[i]] = copy_of(
          {staging_.host() + i * kChunkSize, capture::chunk_size(*held_.find(batch[i].allocation), batch[i].chunk)});
  });
  return chunks;
}

}  // namespace reprise::replay
