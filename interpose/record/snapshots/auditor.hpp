#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "record/ordering/stream_order.hpp"
#include "snapshot/scanner.hpp"

namespace reprise::interpose {

// What has happened in a context since its last entry was taken, and the audit that followed.
struct AuditEntry {
  enum class Kind {
    none,
    baseline,  // of all memory, in order with all work; what it finds is no news
    full,      // the same, after a baseline
    closing,   // of all memory, after the last launch; copies may be running
    partial,   // the same, of one allocation
  };
  std::uint32_t context = 0;
  // Once set, another context's launches may be running at any time, even beside snapshots that were queued earlier.
  std::shared_ptr<const std::atomic<bool>> has_neighbours{};
  bool lost_track = false;  // work has run that may have written anywhere
  std::vector<snapshot::ChunkSpan> written{};
  Kind kind = Kind::none;
  std::uint32_t snapshot = 0;
};

// Under --scope reachable, scans all of a context's memory now and then, so that a write outside a launch's scope does
// not go unnoticed. Audits take a fixed share of the time. Once a baseline is taken, an audit is owed to the launches
// that follow, and has to come before unrecorded work or a free removes the evidence.
//
// Only note_neighbour() and is_pending() are thread-safe.
class Auditor {
 public:
  Auditor(Device& device, const Context& context, snapshot::Scanner& scanner, StreamOrder& order);

  // These come before the work is queued.
  void note_write(AddressSpan span);
  void lose_track();
  void note_neighbour() { *has_neighbours_ = true; }

  // Once the stream is in order for the launch's snapshots.
  AuditEntry before_launch(const Stream& stream);

  bool is_pending() const { return is_owed_; }
  // Queues the audit that is owed. With an allocation, it may cover that alone.
  AuditEntry run_pending(const capture::Allocation* about_to_go);

 private:
  using Clock = std::chrono::steady_clock;

  void charge();
  AuditEntry take_entry(AuditEntry::Kind kind, std::uint32_t snapshot);

  Device& device_;
  snapshot::Scanner& scanner_;
  StreamOrder& order_;
  Stream own_stream_;
  std::shared_ptr<std::atomic<bool>> has_neighbours_ = std::make_shared<std::atomic<bool>>(false);
  AuditEntry entry_;
  bool has_baseline_ = false;
  std::atomic<bool> is_owed_ = false;
  Clock::time_point next_due_;
};

}  // namespace reprise::interpose
