#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "capture/write/chunk_writer.hpp"
#include "snapshot/scanner.hpp"

namespace reprise::interpose {

// What one snapshot reported. Unless it is an audit, the bytes of its chunks are on disk.
struct Snapshot {
  struct Chunk {
    std::uint32_t allocation;
    std::uint64_t address;
    Hash hash;
    bool is_first_seen;  // not even an audit had seen that hash
    bool holds_addresses;
  };
  std::vector<Chunk> chunks;
  std::vector<std::uint32_t> reached;
  std::uint32_t overlaps = 0;  // the flags of its last entry
};

// Empties a context's ring on threads that make no CUDA call: one follows the ring, and several compress and store.
class RingDrainer {
 public:
  struct Callbacks {
    // False when the chunks could not be stored.
    std::function<bool(std::vector<capture::Chunk>, capture::Effort)> store;
    std::function<std::uint64_t()> room;
    // Called about every millisecond while snapshots are outstanding, with how long the GPU has shown no progress.
    std::function<void(std::chrono::milliseconds)> watch;
  };

  RingDrainer(std::shared_ptr<snapshot::Scanner> scanner, Callbacks callbacks);
  RingDrainer(RingDrainer&&) = delete;
  ~RingDrainer() { stop(); }

  // A snapshot has been queued.
  void wake();
  // No snapshot beyond those that have finished will count. The first `gap` given says why.
  void close(std::string_view skip_reason = {});
  std::string skip_reason();
  // Closes, and returns once the threads are done with the callbacks.
  void stop();

  // Whether take() would return without waiting for the GPU.
  bool is_decided(std::uint32_t snapshot) const;
  bool is_ready(std::uint32_t snapshot) const;
  // Snapshots are taken in order. Nothing, if this one or an earlier one was lost or never finished.
  std::optional<Snapshot> take(std::uint32_t snapshot);

 private:
  enum class Progress : std::uint8_t { pending, stored, lost };

  void follow_ring();
  bool hand_out();
  bool retire();
  void store_chunks();

  std::shared_ptr<snapshot::Scanner> scanner_;
  snapshot::Ring& ring_;
  Callbacks callbacks_;

  // The ring's thread alone uses these.
  std::uint64_t handed_out_ = 0;
  Snapshot current_;

  std::atomic<std::uint64_t> retired_ = 0;
  std::vector<std::atomic<Progress>> progress_;
  std::atomic<bool> lost_ = false;
  std::atomic<std::uint32_t> last_counted_ = UINT32_MAX;
  std::atomic<std::uint32_t> ended_ = 0;

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable jobs_added_;
  std::condition_variable snapshot_ended_;
  std::deque<std::uint64_t> jobs_;
  std::deque<std::pair<std::uint32_t, Snapshot>> snapshots_;
  std::string skip_reason_;
  unsigned busy_writers_ = 0;
  bool stopping_ = false;
  bool ring_done_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace reprise::interpose
