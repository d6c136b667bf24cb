#pragma once

#include <atomic>
#include <map>
#include <span>
#include <vector>

#include "driver/support.hpp"
#include "snapshot/kernels.hpp"
#include "snapshot/ring.hpp"
#include "snapshot/slot_allocator.hpp"

namespace reprise::snapshot {

// Takes snapshots of one context's memory, in stream order and without waiting for the GPU. Each reports, through
// the ring, the chunks whose hash differs from when they were last scanned; a new allocation counts as zeros.
//
// The caller keeps snapshots from overlapping on the GPU, and keeps removed memory mapped until the last snapshot
// queued has finished. Not thread-safe. Its GPU resources go with the context.
class Scanner {
 public:
  static constexpr std::uint32_t kMostAllocations = 1 << 18;

  struct Options {
    bool with_bytes = false;
    // Scan only what pointers lead to. Otherwise that rule is for shared memory, and the rest is always scanned.
    bool reachable_only = false;
  };

  // `idle_stream` is used, and waited for, only here.
  Scanner(Device& device, const GpuProperties& gpu, Options options, CUstream idle_stream);

  // A pointer to one allocation of a `group` reaches them all. One added between a launch's snapshots is in its scope.
  void add(std::uint32_t allocation, std::uint64_t address, std::uint64_t size, bool shared, std::uint32_t group = 0);
  void remove(std::uint64_t address);

  // Something other than a scanned launch wrote here, or may have written anywhere.
  void mark_written(std::uint64_t address, std::uint64_t size);
  void mark_all_written() { all_written_ = true; }

  // Each returns the snapshot's number. `roots` are addresses that the launch starts from.
  std::uint32_t before(CUstream stream, std::span<const std::uint64_t> roots);
  std::uint32_t after(CUstream stream);

  // Around work that may run at the same time as snapshots. Any thread may call these.
  void begin_unordered(CUstream stream) const { kernels_.launch(stream, CountParameters{&counters_->unordered_begun}); }
  void end_unordered(CUstream stream) const { kernels_.launch(stream, CountParameters{&counters_->unordered_ended}); }
  // After the ring was abandoned, and once nothing of ours is queued: all memory counts as new.
  void restart();

  // Replaces words throughout the memory that the last snapshot knew. `pairs` is on the GPU.
  void translate(CUstream stream, CUdeviceptr pairs, std::uint32_t count) const;

  // Any thread may ask these.
  std::uint32_t last_queued() const { return last_queued_; }
  Ring& ring() { return ring_; }
  const Kernels& kernels() const { return kernels_; }

 private:
  using Regions = std::map<std::uint64_t, Region>;

  void apply_edits(CUstream stream, Regions& edits, bool insert);
  SeedParameters begin_snapshot(bool is_before) const;
  void seed_written_spans(SeedParameters& seed);
  std::uint32_t finish_snapshot(CUstream stream, SeedParameters& seed);
  std::optional<std::uint32_t> allocate_slots(std::uint64_t count, bool shared);

  Device& device_;
  Options options_;
  Kernels kernels_;
  SlotAllocator slots_;
  SlotAllocator shared_slots_;  // counted from the other end, so that a full scan never walks over them
  Tables tables_;
  Counters* const counters_ = tables_.counters;
  Region* spare_regions_;  // an edit reads one table and writes the other
  Ring ring_;              // last: once it is pinned, nothing may fail

  Regions regions_;
  Regions followed_;  // the regions that pointers are followed into
  Regions to_insert_;
  Regions to_remove_;

  std::vector<SlotSpan> written_;
  bool all_written_ = true;
  bool anything_written_ = true;
  bool slots_are_stale_ = false;
  std::uint32_t last_full_scan_ = 0;
  std::atomic<std::uint32_t> last_queued_ = 0;
};

}  // namespace reprise::snapshot
