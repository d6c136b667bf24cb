#include "snapshot/scanner.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "snapshot/scan_ranges.hpp"

namespace reprise::snapshot {
namespace {

// Beyond the GPU's own memory: for pinned memory, and for allocations that fill only part of a chunk.
constexpr std::uint32_t kExtraSlots = 1 << 19;
// Past this many, sorting the written spans costs more than it can save.
constexpr std::size_t kMostWrittenSpans = 4096;
constexpr std::uint32_t kLongScan = 256;  // chunks

std::uint32_t slot_capacity(const GpuProperties& gpu) {
  return static_cast<std::uint32_t>(gpu.memory / kChunkSize) + kExtraSlots;
}

std::uint64_t chunks_for(std::uint64_t size) { return round_up(size, kChunkSize) / kChunkSize; }

SlotSpan slots_of(const Region& region) { return {region.first_slot, chunk_count(region)}; }

// Neighbours are joined at once, which leaves few to sort.
void extend(std::vector<SlotSpan>& spans, SlotSpan span) {
  if (spans.empty() || spans.back().first + spans.back().count != span.first) return spans.push_back(span);
  spans.back().count += span.count;
}

void clear(Device& device, CUstream stream, void* on_gpu, std::size_t size) {
  check(device, device.cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(on_gpu), 0, size, stream),
        "clear the snapshot tables");
}

Tables allocate_tables(Device& device, std::uint32_t slots, CUstream stream) {
  constexpr std::size_t kSlotsAt = sizeof(Counters);
  const std::size_t regions_at = kSlotsAt + slots * sizeof(Slot);
  const std::size_t jobs_at = regions_at + sizeof(Region) * 2 * Scanner::kMostAllocations;
  const std::size_t reached_at = jobs_at + Scanner::kMostAllocations * sizeof(Job);
  const std::size_t ranges_at = reached_at + Scanner::kMostAllocations * sizeof(std::uint64_t);
  const std::size_t size = ranges_at + (Scanner::kMostAllocations + 2 * kMostWrittenSpans + 2) * sizeof(ScanRange);
  CUdeviceptr base = 0;
  check(device, device.cuMemAlloc_v2(&base, size), fmt::format("allocate {} of GPU memory", format_size(size)));
  clear(device, stream, reinterpret_cast<void*>(base), size);
  check(device, device.cuStreamSynchronize(stream), "clear the snapshot tables");
  Tables tables{};
  tables.counters = reinterpret_cast<Counters*>(base);
  tables.slots = reinterpret_cast<Slot*>(base + kSlotsAt);
  tables.regions = reinterpret_cast<Region*>(base + regions_at);
  tables.jobs = reinterpret_cast<Job*>(base + jobs_at);
  tables.reached = reinterpret_cast<std::uint64_t*>(base + reached_at);
  tables.ranges = reinterpret_cast<ScanRange*>(base + ranges_at);
  return tables;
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

void Scanner::add(std::uint32_t allocation, std::uint64_t address, std::uint64_t size, bool shared, std::uint32_t group,
                  bool was_tracked) {
  if (regions_.size() >= kMostAllocations)
    fail("more than {} allocations are live, which is the limit; allocate from a pool", kMostAllocations);
  const auto first_slot = allocate_slots(chunks_for(size), shared);
  if (!first_slot)
    fail("no room is left to track an allocation of {}: the limit is the GPU's memory plus {}", format_size(size),
         format_size(std::uint64_t{kExtraSlots} * kChunkSize));
  const Region region{address, size, allocation, *first_slot, shared, 0, 0, group};
  regions_[address] = {to_insert_[address] = region};
  if (!is_followed(region)) return mark_written(address, size);
  followed_[address] = address + size;
  // Memory may hold a pointer to it already, and only a scan would notice.
  if (!was_tracked) mark_all_written();
}

void Scanner::remove(std::uint64_t address) {
  const auto found = regions_.find(address);
  if (found == regions_.end()) return;
  if (is_rooted(found->second)) rooted_[found->second.place] = nullptr;
  const Region region = found->second.region;
  if (found->second.is_variable) {
    modules_.clear();
    std::erase(module_.allocations, region.allocation);
  }
  regions_.erase(found);
  followed_.erase(address);
  const std::uint32_t count = chunk_count(region);
  region.shared ? shared_slots_.release(slots_.capacity() - region.first_slot - count, count)
                : slots_.release(region.first_slot, count);
  if (to_insert_.erase(address) == 0) to_remove_[address] = region;
}

void Scanner::each_private(std::uint64_t address, std::uint64_t size,
                           const std::function<void(const Region&, ChunkSpan)>& visit) {
  auto next = regions_.upper_bound(address);
  if (next != regions_.begin()) --next;
  for (; next != regions_.end() && next->first < address + size; ++next) {
    const Region& region = next->second.region;
    const std::uint64_t start = std::max(address, region.address) - region.address;
    const std::uint64_t end = std::min(address + size - region.address, region.size);
    const auto first = static_cast<std::uint32_t>(start / kChunkSize);
    if (!region.shared && start < end)
      visit(region, {region.allocation, first, static_cast<std::uint32_t>(chunks_for(end) - first)});
  }
}

std::vector<ChunkSpan> Scanner::chunks_in(std::uint64_t address, std::uint64_t size) {
  std::vector<ChunkSpan> spans;
  each_private(address, size, [&](const Region&, ChunkSpan span) { spans.push_back(span); });
  return spans;
}

void Scanner::mark_written(std::uint64_t address, std::uint64_t size) {
  if (trusted_after_ == 0) return;
  each_private(address, size, [&](const Region& region, ChunkSpan chunks) {
    written_.push_back({region.first_slot + chunks.first, chunks.count});
  });
  if (written_.size() > kMostWrittenSpans) mark_all_written();
}

// Removals first: an inserted region may have taken a removed one's slots or address.
void Scanner::apply_edits(CUstream stream, Regions to_insert) {
  while (!to_remove_.empty() || !to_insert.empty()) {
    EditParameters edit{tables_, spare_regions_, 0, 0, {}};
    const auto take = [&](Regions& edits, std::uint32_t& count) {
      for (; edit.removed + edit.inserted < EditParameters::kCapacity && !edits.empty(); ++count)
        edit.regions[edit.removed + edit.inserted] = edits.extract(edits.begin()).mapped();
    };
    take(to_remove_, edit.removed);
    take(to_insert, edit.inserted);
    kernels_.launch(stream, edit);
    std::swap(tables_.regions, spare_regions_);
    tables_.region_count += edit.inserted - edit.removed;
  }
}

void Scanner::update_tables(CUstream stream) {
  if (std::exchange(slots_are_stale_, false)) clear(device_, stream, tables_.slots, slots_.capacity() * sizeof(Slot));
  apply_edits(stream, std::exchange(to_insert_, {}));
}

ScanParameters Scanner::begin_snapshot(Moment moment) const {
  ScanParameters scan{};
  scan.tables = tables_;
  scan.snapshot = last_queued_ + 1;
  scan.moment = moment;
  scan.shared_only = !options_.reachable_only;
  scan.tells_addresses = options_.tells_addresses;
  if (moment >= Moment::audit || regions_.empty()) return scan;
  std::uint64_t start = UINT64_MAX;
  std::uint64_t end = 0;
  if (!followed_.empty()) {
    scan.follow_start = start = followed_.begin()->first;
    end = followed_.rbegin()->second;
    scan.follow_size = end - start;
  }
  if (options_.tells_addresses) {
    start = std::min({start, kLowestHostAddress, std::max(regions_.begin()->first, kAddressMargin) - kAddressMargin});
    end = std::max(end, kHostAddressEnd - 1);
  }
  scan.first_upper_half = start >> 32;
  if (start < end) scan.upper_halves = (end >> 32) - (start >> 32) + 1;
  return scan;
}

std::uint32_t Scanner::finish_snapshot(CUstream stream, ScanParameters& scan, std::vector<SlotSpan> needed,
                                       std::vector<SlotSpan> trusted) {
  merge(needed);
  merge(trusted);
  scan.needed_count = static_cast<std::uint32_t>(needed.size());
  scan.range_count = static_cast<std::uint32_t>(needed.size() + trusted.size());
  const std::vector<ScanRange> ranges = ranges_of(needed, trusted);
  const bool fits = ranges.size() <= ScanParameters::kCapacity;
  if (fits) std::ranges::copy(ranges, scan.ranges);
  for (std::size_t first = 0; !fits && first < ranges.size(); first += ListParameters::kCapacity) {
    const std::size_t count = std::min<std::size_t>(ListParameters::kCapacity, ranges.size() - first);
    ListParameters list{tables_.ranges + first, static_cast<std::uint32_t>(count), {}};
    std::copy_n(&ranges[first], count, list.ranges);
    kernels_.launch(stream, list);
  }
  const std::uint32_t chunks = scan.needed_work = ranges[needed.size()].first_work;
  // What the last long scan read last may still be in the GPU's cache.
  if (chunks > kLongScan) is_backwards_ = !is_backwards_;
  scan.is_backwards = is_backwards_;
  kernels_.launch(stream, scan, ring_.grows() ? UINT32_MAX : chunks);
  return ++last_queued_;
}

bool Scanner::is_rooted(const Tracked& tracked) const {
  return tracked.place < rooted_.size() && rooted_[tracked.place] == &tracked;
}

const Scanner::ModuleScope& Scanner::scope_of(Variables variables) {
  const auto [entry, is_new] = modules_.try_emplace(variables.addresses.empty() ? UINT32_MAX : variables.module);
  ModuleScope& scope = entry->second;
  if (!is_new) return scope;
  for (const std::uint64_t address : variables.addresses) {
    const auto found = regions_.find(address);
    if (found == regions_.end() || can_be_trusted(found->second.region) || found->second.region.group != 0) {
      scope.roots.push_back(address);
      continue;
    }
    found->second.is_variable = true;
    if (!is_followed(found->second.region)) continue;
    scope.slots.push_back(slots_of(found->second.region));
    scope.allocations.push_back(found->second.region.allocation);
  }
  merge(scope.slots);
  return scope;
}

// With its group.
void Scanner::root(std::uint64_t address) {
  if (followed_.empty() || address < followed_.begin()->first || address >= followed_.rbegin()->second) return;
  auto at = std::prev(regions_.upper_bound(address));
  if (address - at->first >= at->second.region.size || !is_followed(at->second.region) || is_rooted(at->second)) return;
  if (at->second.is_variable && std::ranges::count(module_.allocations, at->second.region.allocation) != 0) return;
  const std::uint32_t group = at->second.region.group;
  while (group != 0 && at != regions_.begin() && std::prev(at)->second.region.group == group) --at;
  do {
    at->second.place = static_cast<std::uint32_t>(rooted_.size());
    rooted_.push_back(&at->second);
    ++at;
  } while (group != 0 && at != regions_.end() && at->second.region.group == group);
}

std::vector<std::uint32_t> Scanner::rooted() const {
  std::vector<std::uint32_t> allocations;
  allocations.reserve(module_.allocations.size() + rooted_.size());
  allocations = module_.allocations;
  for (const Tracked* tracked : rooted_)
    if (tracked != nullptr) allocations.push_back(tracked->region.allocation);
  return allocations;
}

std::uint32_t Scanner::before(CUstream stream, std::span<const std::uint64_t> roots, Variables variables) {
  update_tables(stream);
  ScanParameters scan = begin_snapshot(Moment::before);
  scan.trusted_after = trusted_after_;
  scan.nothing_written = trusted_after_ != 0 && written_.empty();
  rooted_.clear();
  module_ = scope_of(variables);
  for (const auto addresses : {std::span<const std::uint64_t>{module_.roots}, roots})
    for (const std::uint64_t address : addresses) root(address);

  std::vector<SlotSpan> needed = module_.slots;
  std::vector<SlotSpan> known;  // from the last "after"
  if (!options_.reachable_only) {
    (trusted_after_ != 0 ? known : needed).push_back({0, slots_.end()});
    if (trusted_after_ == 0) last_full_scan_ = scan.snapshot;
    if (!followed_.empty()) scan.pointed_since = last_full_scan_;
  }
  for (const Tracked* tracked : rooted_) {
    const bool is_known = trusted_after_ != 0 && can_be_trusted(tracked->region) && tracked->known_at == trusted_after_;
    extend(is_known ? known : needed, slots_of(tracked->region));
  }
  merge(known);
  merge(written_);
  std::ranges::copy(overlap(known, written_), std::back_inserter(needed));
  std::vector<SlotSpan> trusted = overlap(known, gaps(written_, slots_.end()));
  mark_all_written();  // by the launch
  return finish_snapshot(stream, scan, std::move(needed), std::move(trusted));
}

std::uint32_t Scanner::after(CUstream stream) {
  const std::uint32_t snapshot = last_queued_ + 1;
  std::vector<SlotSpan> needed = module_.slots;
  if (options_.reachable_only) {
    for (const auto& [address, made] : to_insert_) needed.push_back(slots_of(made));
  } else {
    needed.push_back({0, slots_.end()});
  }
  for (Tracked* tracked : rooted_) {
    if (tracked == nullptr) continue;
    tracked->known_at = snapshot;
    extend(needed, slots_of(tracked->region));
  }
  update_tables(stream);
  ScanParameters scan = begin_snapshot(Moment::after);
  trusted_after_ = last_full_scan_ = snapshot;
  written_.clear();
  return finish_snapshot(stream, scan, std::move(needed));
}

std::uint32_t Scanner::audit(CUstream stream, bool is_baseline) {
  update_tables(stream);
  mark_all_written();
  ScanParameters scan = begin_snapshot(is_baseline ? Moment::baseline : Moment::audit);
  return finish_snapshot(stream, scan, {{0, slots_.end()}});
}

std::uint32_t Scanner::audit_known(CUstream stream, std::optional<std::uint64_t> only_allocation_at) {
  apply_edits(stream, {});
  if (!only_allocation_at) mark_all_written();
  ScanParameters scan = begin_snapshot(Moment::audit);
  return finish_snapshot(
      stream, scan,
      {only_allocation_at ? slots_of(regions_.at(*only_allocation_at).region) : SlotSpan{0, slots_.end()}});
}

void Scanner::restart() {
  ring_.resume(last_queued_);
  tables_.region_count = 0;
  to_remove_.clear();
  for (const auto& [address, tracked] : regions_) to_insert_[address] = tracked.region;
  slots_are_stale_ = true;
  mark_all_written();
}

void Scanner::translate(CUstream stream, CUdeviceptr pairs, std::uint32_t count) const {
  kernels_.launch(stream,
                  TranslateParameters{tables_.slots, reinterpret_cast<const WordPair*>(pairs), slots_.end(), count});
}

}  // namespace reprise::snapshot
