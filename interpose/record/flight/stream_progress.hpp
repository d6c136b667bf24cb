#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>

#include "device/observer.hpp"

namespace reprise::interpose {

// Tells how far the GPU has got with a launch, without the driver, and even after a fault.
struct LaunchMark {
  std::uint32_t* word = nullptr;  // null: the launch is not followed
  std::uint32_t running = 0;      // what the word holds while the launch runs
  std::uint64_t launches = 1;     // a graph that runs whole has one mark for all its kernels
  bool is_selected = false;

  bool is_running() const { return word != nullptr && lead() == 0; }
  bool is_over() const { return word == nullptr || lead() > 0; }
  bool is_same(const LaunchMark& other) const { return word == other.word && running == other.running; }

 private:
  std::int32_t lead() const { return static_cast<std::int32_t>(std::atomic_ref{*word}.load() - running); }
};

// Has each stream of a context count its launches in a word of pinned memory. It orders nothing. Thread-safe.
//
// The end of one launch is the start of the next, unless something else was queued between them. So most launches cost
// one write.
class StreamProgress {
 public:
  StreamProgress(Device& device, const Context& context);

  // Makes the call between its marks. `is_apart`: snapshots lie on each side of it. `if_stuck` may be called by
  // interrupt() while the driver has not returned.
  CUresult run(const Stream& stream, bool is_apart, DriverCall& call, LaunchMark& mark,
               const std::function<void()>& if_stuck);
  // Something that is no launch may have been queued.
  void note_other_work() { last_lane_.store(nullptr, std::memory_order_relaxed); }

  struct Stall {
    LaunchMark mark;
    std::chrono::milliseconds length{};
  };
  // For one thread, with the time since it last asked. Gives the launch that has been running for longest.
  Stall measure(std::chrono::milliseconds elapsed);
  bool is_idle();
  // It changes whenever a mark is reached.
  std::uint64_t progress();
  void interrupt();

  // The context's fault, or success. It may block in the driver.
  CUresult ask_driver();
  // Until the next launch, as before the first, ask_driver() does not touch the context.
  void leave_alone();
  bool is_left_alone() const { return !may_ask_; }

  // Launches that have been made, and are not yet in the journal.
  std::atomic<int> unlogged = 0;

 private:
  static constexpr std::size_t kMostLanes = 1024;

  struct Lane {
    std::uint32_t* word = nullptr;
    std::mutex turn;  // keeps the values in the stream in order
    int users = 0;
    std::uint32_t last_queued = 0;
    std::deque<std::uint32_t> pauses;  // values at which no launch is known to have started
    const std::function<void()>* if_stuck = nullptr;
    Stall stall;

    std::uint32_t value() const { return std::atomic_ref{*word}.load(); }
    void drop_passed_pauses();
  };

  Lane* take_lane(const Stream& stream);
  CUresult write(const Stream& stream, const Lane& lane, std::uint32_t value);

  Device& device_;
  const Context& context_;
  CUstream idle_stream_;  // never has work, so a query of it gives only the context's fault
  PinnedMemory words_;
  bool launches_block_;
  std::atomic<const Lane*> last_lane_ = nullptr;

  std::mutex asking_mutex_;
  std::atomic<bool> may_ask_ = false;
  std::atomic<CUresult> fault_ = CUDA_SUCCESS;

  std::mutex mutex_;  // never held over a call to the driver
  std::deque<Lane> lanes_;
  std::vector<Lane*> free_lanes_;
  std::map<Stream::Key, Lane*> by_stream_;
};

}  // namespace reprise::interpose
