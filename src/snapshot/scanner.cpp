#include "snapshot/scanner.hpp"

#include <algorithm>

#include "base/quantity.hpp"

namespace reprise::snapshot {
namespace {

// Beyond the GPU's own memory: for pinned memory, and for allocations that fill only part of a chunk.
constexpr std::uint32_t kExtraSlots = 1 << 19;
// Past this many, sorting the written spans costs more than it can save.
constexpr std::size_t kMostWrittenSpans = 4096;

std::uint32_t slot_capacity(const GpuProperties& gpu) {
  return static_cast<std::uint32_t>(gpu.memory / kChunkSize) + kExtraSlots;
}

std::uint64_t chunks_in(std::uint64_t size) { return round_up(size, kChunkSize) / kChunkSize; }

Tables allocate_tables(Device& device, std::uint32_t slots, CUstream stream) {
  constexpr std::size_t kSlotsAt = 256;
  const std::size_t regions_at = kSlotsAt + slots * sizeof(Slot);
  const std::size_t jobs_at = regions_at + sizeof(Region) * 2 * Scanner::kMostAllocations;
  const std::size_t size = jobs_at + (Scanner::kMostAllocations + SeedParameters::kCapacity) * sizeof(Job);
  CUdeviceptr base = 0;
  check(device, device.cuMemAlloc_v2(&base, size), fmt::format("allocate {} of GPU memory", format_size(size)));
  check(device, device.cuMemsetD8Async(base, 0, size, stream), "clear the snapshot tables");
  check(device, device.cuStreamSynchronize(stream), "clear the snapshot tables");
  Tables tables{};
  tables.counters = reinterpret_cast<Counters*>(base);
  tables.slots = reinterpret_cast<Slot*>(base + kSlotsAt);
  tables.regions = reinterpret_cast<Region*>(base + regions_at);
  tables.jobs = reinterpret_cast<Job*>(base + jobs_at);
  return tables;
}

// Two blocks must never scan one slot, so spans that touch become one.
void merge(std::vector<SlotSpan>& spans) {
  std::ranges::sort(spans, {}, &SlotSpan::first);
  std::vector<SlotSpan> merged;
  for (const SlotSpan span : spans) {
    if (merged.empty() || span.first > merged.back().first + merged.back().count) {
      merged.push_back(span);
    } else {
      merged.back().count = std::max(merged.back().count, span.first + span.count - merged.back().first);
    }
  }
  spans = std::move(merged);
}

}  // namespace

Scanner::Scanner(Device& device, const GpuProperties& gpu, Options options, CUstream idle_stream)
    : device_{device},
      options_{options},
      kernels_{device, gpu.multiprocessors},
      slots_{slot_capacity(gpu)},
      shared_slots_{slot_capacity(gpu)},
      tables_{allocate_tables(device, slot_capacity(gpu), idle_stream)},
      spare_regions_{tables_.regions + kMostAllocations},
      ring_{device, options.with_bytes} {
  ring_.describe(tables_);
}

std::optional<std::uint32_t> Scanner::allocate_slots(std::uint64_t count, bool shared) {
  SlotAllocator& own = shared ? shared_slots_ : slots_;
  const auto first = own.allocate(count);
  if (!first) return std::nullopt;
  if (slots_.end() + shared_slots_.end() <= slots_.capacity())
    return shared ? slots_.capacity() - *first - count : *first;
  own.release(*first, count);
  return std::nullopt;
}

void Scanner::add(std::uint32_t allocation, std::uint64_t address, std::uint64_t size, bool shared,
                  std::uint32_t group) {
  if (regions_.size() >= kMostAllocations)
    fail("more than {} allocations are live, which is the limit; allocate from a pool", kMostAllocations);
  const auto first_slot = allocate_slots(chunks_in(size), shared);
  if (!first_slot)
    fail("no room is left to track an allocation of {}: the limit is the GPU's memory plus {}", format_size(size),
         format_size(std::uint64_t{kExtraSlots} * kChunkSize));
  const Region region{address, size, allocation, *first_slot, shared, 0, 0, 0, group};
  regions_[address] = to_insert_[address] = region;
  if (shared || options_.reachable_only) followed_[address] = region;
  // Memory may hold a pointer to it already, and only a full scan would notice.
  if (shared) mark_all_written();
  mark_written(address, size);
}

void Scanner::remove(std::uint64_t address) {
  const auto node = regions_.extract(address);
  if (node.empty()) return;
  followed_.erase(address);
  const Region& region = node.mapped();
  const auto count = static_cast<std::uint32_t>(chunks_in(region.size));
  region.shared ? shared_slots_.release(slots_.capacity() - region.first_slot - count, count)
                : slots_.release(region.first_slot, count);
  if (to_insert_.erase(address) == 0) to_remove_[address] = node.mapped();
}

void Scanner::mark_written(std::uint64_t address, std::uint64_t size) {
  anything_written_ |= size != 0;
  if (all_written_ || options_.reachable_only) return;
  auto next = regions_.upper_bound(address);
  if (next != regions_.begin()) --next;
  for (; next != regions_.end() && next->first < address + size; ++next) {
    const Region& region = next->second;
    const std::uint64_t start = std::max(address, region.address) - region.address;
    const std::uint64_t end = std::min(address + size - region.address, region.size);
    if (region.shared || start >= end) continue;
    written_.push_back({static_cast<std::uint32_t>(region.first_slot + start / kChunkSize),
                        static_cast<std::uint32_t>(chunks_in(end) - start / kChunkSize)});
  }
  if (written_.size() > kMostWrittenSpans) mark_all_written();
}

void Scanner::apply_edits(CUstream stream, Regions& edits, bool insert) {
  while (!edits.empty()) {
    EditParameters edit{tables_, spare_regions_, insert, 0, {}};
    for (; edit.count < EditParameters::kCapacity && !edits.empty(); edits.erase(edits.begin()))
      edit.regions[edit.count++] = edits.begin()->second;
    kernels_.launch(stream, edit);
    std::swap(tables_.regions, spare_regions_);
    tables_.region_count = insert ? tables_.region_count + edit.count : tables_.region_count - edit.count;
  }
}

SeedParameters Scanner::begin_snapshot(bool is_before) const {
  SeedParameters seed{};
  seed.scan = {tables_,
               last_queued_ + 1,
               is_before,
               !options_.reachable_only,
               is_before && !all_written_ && !anything_written_,
               0,
               0};
  if (!followed_.empty()) {
    const Region& highest = followed_.rbegin()->second;
    seed.scan.follow_start = followed_.begin()->first;
    seed.scan.follow_size = highest.address + highest.size - seed.scan.follow_start;
  }
  return seed;
}

void Scanner::seed_written_spans(SeedParameters& seed) {
  if (options_.reachable_only) return;
  merge(written_);
  seed.slot_count = slots_.end();
  if (all_written_ || written_.size() > SeedParameters::kCapacity) {
    written_ = {{0, slots_.end()}};
    last_full_scan_ = seed.scan.snapshot;
  }
  for (const SlotSpan span : written_) seed.spans[seed.span_count++] = span;
  written_.clear();
}

std::uint32_t Scanner::finish_snapshot(CUstream stream, SeedParameters& seed) {
  all_written_ = anything_written_ = false;
  seed.is_last = 1;
  kernels_.launch(stream, seed);
  kernels_.launch(stream, seed.scan);
  return ++last_queued_;
}

std::uint32_t Scanner::before(CUstream stream, std::span<const std::uint64_t> roots) {
  if (std::exchange(slots_are_stale_, false))
    check(device_,
          device_.cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(tables_.slots), 0, slots_.capacity() * sizeof(Slot),
                                  stream),
          "clear the snapshot tables");
  // Removals first: an inserted region may have taken a removed one's slots or address.
  apply_edits(stream, to_remove_, false);
  apply_edits(stream, to_insert_, true);
  SeedParameters seed = begin_snapshot(true);
  seed_written_spans(seed);
  if (!options_.reachable_only && !followed_.empty()) seed.pointed_since = last_full_scan_;
  for (const std::uint64_t root : roots) {
    const auto next = followed_.upper_bound(root);
    if (next == followed_.begin() || root - std::prev(next)->first >= std::prev(next)->second.size) continue;
    if (seed.root_count == SeedParameters::kCapacity) {
      kernels_.launch(stream, seed);
      seed = begin_snapshot(true);
      seed.continues = 1;
    }
    seed.roots[seed.root_count++] = root;
  }
  return finish_snapshot(stream, seed);
}

std::uint32_t Scanner::after(CUstream stream) {
  for (auto& [address, region] : to_insert_) region.reached_at = options_.reachable_only ? last_queued_.load() : 0;
  apply_edits(stream, to_remove_, false);
  apply_edits(stream, to_insert_, true);
  SeedParameters seed = begin_snapshot(false);
  mark_all_written();
  seed_written_spans(seed);
  return finish_snapshot(stream, seed);
}

void Scanner::restart() {
  ring_.resume(last_queued_);
  tables_.region_count = 0;
  to_remove_.clear();
  to_insert_ = regions_;
  slots_are_stale_ = all_written_ = true;
}

void Scanner::translate(CUstream stream, CUdeviceptr pairs, std::uint32_t count) const {
  kernels_.launch(stream,
                  TranslateParameters{tables_.slots, reinterpret_cast<const WordPair*>(pairs), slots_.end(), count});
}

}  // namespace reprise::snapshot
