#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <set>

namespace reprise::interpose {

// Decides when a GPU that shows no progress may be waiting for work that reprise holds back, and remembers the kernels
// that it was stuck in. Thread-safe, and never calls the driver.
class Watchdog {
 public:
  using Duration = std::chrono::milliseconds;
  Watchdog(Duration hold, Duration timeout) : hold_{std::min(hold, timeout)}, timeout_{timeout} {}

  Duration hold() const { return hold_; }
  Duration timeout() const { return timeout_; }

  // Some stream may wait for the host before the next launch starts.
  void note_blocking() { blocking_ = true; }
  // `before` is the launch's first snapshot. `finished` is the last that the GPU has taken.
  void note_launch(std::uint32_t before, std::uint32_t kernel, std::uint32_t finished);

  // If the stall has gone on too long, gives the limit that it passed. A backlog of other work shows no progress
  // either, so it gets the whole timeout.
  std::optional<Duration> judge(Duration stalled, std::uint32_t finished);
  // Whether work was once held back in vain behind this kernel.
  bool waits_for_others(std::uint32_t kernel);
  bool has_waiters() const { return has_waiters_; }

  std::atomic<int> held_threads = 0;  // of the program, which wait for a scan before they unmap memory
  std::atomic<Duration> last_stall{};

 private:
  struct Queued {
    std::uint32_t before;
    std::uint32_t kernel;
    bool follows_blocking;
  };

  Duration hold_;
  Duration timeout_;
  std::atomic<bool> blocking_ = false;
  std::atomic<bool> has_waiters_ = false;
  std::mutex mutex_;
  std::deque<Queued> queued_;
  std::set<std::uint32_t> waiters_;
};

}  // namespace reprise::interpose
