#pragma once

#include <array>
#include <atomic>

#include "record/ordering/program_order.hpp"
#include "snapshot/ring.hpp"

namespace reprise::interpose {

// Makes each recorded launch, with its snapshots, run alone in its context, so that every change belongs to one launch.
// Other work is ordered against recorded launches and not against itself, and a program with one stream pays nothing.
//
// Streams wait on words of pinned memory rather than on events, because the host can end such a wait.
// Only is_still_working(), release() and last_held_snapshot() are thread-safe.
class StreamOrder {
 public:
  StreamOrder(Device& device, const Context& context, snapshot::Ring& ring, ProgramOrder& program);

  // Around work that gets no snapshots. The stream may be another context's.
  void before_work(const Stream& stream);
  void after_work(const Stream& stream);
  // Whether nothing has happened since after_work() for this stream, so that another would change nothing.
  bool is_still_working(const Stream& stream) const {
    const std::uint64_t since = working_since_;
    return working_stream_ == stream.id && stream.scope == context_.handle && program_.is_latest({{}, since}) &&
           working_since_ == since;
  }
  // Around a recorded launch. `first` and `last` are the numbers of its snapshots.
  void before_snapshots(const Stream& stream, std::uint32_t first);
  void after_snapshots(const Stream& stream, std::uint32_t last);

  // Around an audit on a stream of our own. It follows the last launch, and nothing else.
  void before_audit(const Stream& stream);
  void after_audit(const Stream& stream, std::uint32_t snapshot);

  // Marks the end of a stream's work now, because what comes next may wait for something outside it.
  void settle(const Stream& stream);
  // The same for its snapshots too, because it cannot be done later. Without a stream: for all of them.
  void close(const std::optional<Stream>& stream);

  // Whether all the work and all the snapshots that it knows of are over.
  bool is_idle();
  // The other contexts whose streams have yet to write to our words.
  std::set<const Context*> foreign_writers() const;

  // Some stream that the program had left free may be waiting until this snapshot finishes. 0 if none ever has.
  std::uint32_t last_held_snapshot() const { return last_held_snapshot_; }
  // Ends every wait. Writes that are still queued undo it, so it has to be repeated. No lock, and no CUDA call.
  void release(std::uint32_t last_snapshot);

 private:
  static constexpr std::uint32_t kWords = 4096;

  struct Lane {
    Stream stream;
    std::optional<std::uint32_t> word{};
    ProgramOrder::Point last_work{};
    bool has_open_work = false;          // after the last write to its word
    std::uint32_t open_snapshot = 0;     // the last one after that write
    std::optional<std::uint32_t> due{};  // the value that the next snapshot has to wait for
    std::uint32_t follows_snapshot = 0;
  };

  Lane& lane_of(const Stream& stream) { return lanes_.try_emplace(stream.key(), Lane{stream}).first->second; }
  bool is_open(const Lane& lane) const { return lane.has_open_work || lane.open_snapshot > ring_.finished(); }
  void await_last_snapshot(const Stream& stream);
  void mark(Lane& lane);
  void mark_unless_lasting(Lane& lane);
  void look_at(Lane& lane);
  bool is_finished(const Lane& lane) const;
  void drop_finished_lanes();
  std::uint32_t& word(std::uint32_t index) const { return reinterpret_cast<std::uint32_t*>(words_.host())[index]; }

  Device& device_;
  const Context& context_;
  snapshot::Ring& ring_;
  ProgramOrder& program_;
  PinnedMemory words_;
  std::array<std::atomic<std::uint32_t>, kWords> marks_{};  // the last value queued for each word
  std::vector<std::uint32_t> free_words_;
  std::map<Stream::Key, Lane> lanes_;
  std::uint32_t last_snapshot_ = 0;
  Stream::Key last_snapshot_stream_;
  std::uint32_t last_launch_snapshot_ = 0;
  ProgramOrder::Point last_launch_at_;
  std::atomic<std::uint32_t> last_held_snapshot_ = 0;
  std::atomic<std::uint32_t> working_stream_ = 0;
  std::atomic<std::uint64_t> working_since_ = 0;  // 0 once any lane's work has been closed
};

}  // namespace reprise::interpose
