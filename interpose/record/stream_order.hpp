#pragma once

#include <array>
#include <atomic>
#include <unordered_map>

#include "device/observer.hpp"
#include "snapshot/ring.hpp"

namespace reprise::interpose {

// Makes each recorded launch, with its snapshots, run alone in its context, so that every change belongs to one launch.
// Other work is ordered against recorded launches and not against itself, and a program with one stream pays nothing.
//
// Streams wait on words of pinned memory rather than on events, because the host can end such a wait.
// Only release() and last_held_snapshot() are thread-safe.
class StreamOrder {
 public:
  StreamOrder(Device& device, snapshot::Ring& ring);

  // Around work that gets no snapshots.
  void before_work(const Stream& stream);
  void after_work(const Stream& stream);

  // Around a recorded launch. `first` and `last` are the numbers of its snapshots.
  void before_snapshots(const Stream& stream, std::uint32_t first);
  void after_snapshots(const Stream& stream, std::uint32_t last);

  // Marks the end of a stream's work now, because it cannot be done later. Without a stream: of all of them.
  void settle(const std::optional<Stream>& stream);

  // Some stream that reprise made wait may be waiting until this snapshot finishes.
  std::uint32_t last_held_snapshot() const { return last_held_snapshot_; }
  // Ends every wait. Writes that are still queued undo it, so it has to be repeated. No lock, and no CUDA call.
  void release(std::uint32_t last_snapshot);

 private:
  static constexpr std::uint32_t kWords = 4096;

  // A stream with work that a recorded launch may have to wait for.
  struct Lane {
    CUstream handle = nullptr;
    std::optional<std::uint32_t> word;
    bool unmarked = false;  // has work after the last write to its word
    bool awaited = false;
    std::uint32_t follows_snapshot = 0;
  };

  void mark(Lane& lane);
  bool is_finished(const Lane& lane) const;
  void drop_finished_lanes();
  std::uint32_t& word(std::uint32_t index) const { return reinterpret_cast<std::uint32_t*>(words_.host())[index]; }

  Device& device_;
  snapshot::Ring& ring_;
  PinnedMemory words_;
  std::array<std::atomic<std::uint32_t>, kWords> marks_{};  // the last value queued for each word
  std::vector<std::uint32_t> free_words_;
  std::unordered_map<std::uint32_t, Lane> lanes_;
  std::uint32_t last_snapshot_ = 0;
  std::uint32_t last_snapshot_stream_ = 0;
  std::atomic<std::uint32_t> last_held_snapshot_ = 0;
};

}  // namespace reprise::interpose
