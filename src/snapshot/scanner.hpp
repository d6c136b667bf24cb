#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "driver/support.hpp"
#include "snapshot/kernels.hpp"
#include "snapshot/ring.hpp"
#include "snapshot/slot_allocator.hpp"

namespace reprise::snapshot {

struct ChunkSpan {
  std::uint32_t allocation;
  std::uint32_t first;
  std::uint32_t count;
};

struct Variables {
  std::uint32_t module = 0;  // the same number always comes with the same addresses
  std::span<const std::uint64_t> addresses{};
};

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
    bool tells_addresses = false;  // only without bytes
  };

  // `idle_stream` is used, and waited for, only here.
  Scanner(Device& device, const GpuProperties& gpu, Options options, CUstream idle_stream);

  // A pointer to one allocation of a `group` reaches them all. One added between a launch's snapshots is in its scope.
  // With `was_tracked`, the same memory has been another allocation's until now.
  void add(std::uint32_t allocation, std::uint64_t address, std::uint64_t size, bool shared, std::uint32_t group = 0,
           bool was_tracked = false);
  void remove(std::uint64_t address);

  // Something other than a scanned launch wrote here, or may have written anywhere.
  void mark_written(std::uint64_t address, std::uint64_t size);
  void mark_all_written() { trusted_after_ = 0; }
  // The chunks in this range, but for those of shared memory.
  std::vector<ChunkSpan> chunks_in(std::uint64_t address, std::uint64_t size);

  // Each returns the snapshot's number. The launch starts from `roots` and `variables`.
  std::uint32_t before(CUstream stream, std::span<const std::uint64_t> roots, Variables variables = {});
  std::uint32_t after(CUstream stream);
  // The live allocations that the last "before" had in scope because of its roots. The ring gives what they led to.
  std::vector<std::uint32_t> rooted() const;

  // An audit hashes all memory that is not shared, and sends no bytes. A chunk that it finds changed is reported again
  // by the next snapshot that has it in scope.
  std::uint32_t audit(CUstream stream, bool is_baseline);
  // Leaves out what was added since the last snapshot, so its stream need not follow those that allocated.
  std::uint32_t audit_known(CUstream stream, std::optional<std::uint64_t> only_allocation_at);
  std::uint64_t bytes_to_audit() const { return std::uint64_t{slots_.end()} * kChunkSize; }

  // Around work that may run at the same time as snapshots. Any thread may call these.
  void begin_unordered(CUstream stream) const { kernels_.launch(stream, CountParameters{&counters_->unordered_begun}); }
  void end_unordered(CUstream stream) const { kernels_.launch(stream, CountParameters{&counters_->unordered_ended}); }
  // After the ring was abandoned, and once nothing of ours is queued: all memory counts as new.
  void restart();

  // Each snapshot does this by itself.
  void update_tables(CUstream stream);
  // Replaces words throughout the memory that the tables know. `pairs` is on the GPU.
  void translate(CUstream stream, CUdeviceptr pairs, std::uint32_t count) const;

  // Any thread may ask these.
  std::uint32_t last_queued() const { return last_queued_; }
  Ring& ring() { return ring_; }
  const Kernels& kernels() const { return kernels_; }

 private:
  using Regions = std::map<std::uint64_t, Region>;
  struct Tracked {
    Region region;
    std::uint32_t place = 0;     // in `rooted_`, as of the last launch whose roots led to it
    std::uint32_t known_at = 0;  // the "after" of that launch
    bool is_variable = false;    // `modules_` may know it
  };
  // One of PyTorch's modules has hundreds of tiny variables, too many to look up for each launch.
  struct ModuleScope {
    std::vector<SlotSpan> slots;  // of those that every snapshot reads
    std::vector<std::uint32_t> allocations;
    std::vector<std::uint64_t> roots;  // the others
  };

  void each_private(std::uint64_t address, std::uint64_t size,
                    const std::function<void(const Region&, ChunkSpan)>& visit);
  bool is_followed(const Region& region) const { return region.shared || options_.reachable_only; }
  void apply_edits(CUstream stream, Regions to_insert);
  bool is_rooted(const Tracked& tracked) const;
  void root(std::uint64_t address);
  const ModuleScope& scope_of(Variables variables);
  ScanParameters begin_snapshot(Moment moment) const;
  std::uint32_t finish_snapshot(CUstream stream, ScanParameters& scan, std::vector<SlotSpan> needed,
                                std::vector<SlotSpan> trusted = {});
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

  std::map<std::uint64_t, Tracked> regions_;
  std::map<std::uint64_t, std::uint64_t> followed_;  // start -> end of the regions that pointers are followed into
  Regions to_insert_;
  Regions to_remove_;

  std::map<std::uint32_t, ModuleScope> modules_;
  ModuleScope module_;               // of the last "before"
  std::vector<Tracked*> rooted_;     // by the last "before"; null for those removed since
  std::uint32_t trusted_after_ = 0;  // 0 when anything may have been written since
  std::vector<SlotSpan> written_;    // since then
  bool is_backwards_ = false;
  bool slots_are_stale_ = false;
  std::uint32_t last_full_scan_ = 0;
  std::atomic<std::uint32_t> last_queued_ = 0;
};

}  // namespace reprise::snapshot
