#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace reprise::interpose {

// Keeps other threads from queueing work between a launch and its snapshots. It is a readers-writer lock that can be
// disabled, because its holder may be blocked in the driver on something that only a waiting thread can do.
class SubmissionLock {
 public:
  enum class Mode { shared, alone };

  class Guard {
   public:
    // Waits for at most `patience`, and then goes through anyway.
    Guard(SubmissionLock& gate, Mode mode, std::chrono::milliseconds patience);
    Guard(Guard&&) = delete;
    ~Guard();

    // False if the lock was disabled, or the wait ran out.
    explicit operator bool() const { return in_turn_; }
    // Enables a disabled lock and takes it alone, unless someone else is inside.
    bool try_to_enable();

   private:
    SubmissionLock& submission_;
    bool in_turn_ = false;
    bool alone_ = false;
  };

  struct Leave {
    void operator()(SubmissionLock* gate) const { gate->leave(); }
  };
  using QuickGuard = std::unique_ptr<SubmissionLock, Leave>;
  // Null where a shared guard would have to wait, or the lock is disabled.
  QuickGuard try_to_share() { return QuickGuard{try_to_enter() ? this : nullptr}; }

  // Until it is enabled again, nobody waits.
  void disable();
  bool has_waiters() const { return waiting_ > 0; }

 private:
  // Each side announces itself before it looks for the other.
  bool try_to_enter() {
    ++inside_;
    if (is_plain_) return true;
    leave();
    return false;
  }
  void leave() {
    --inside_;
    if (waiting_ != 0) wake_waiters();
  }
  void wake_waiters();
  void update_is_plain() { is_plain_ = !open_ && !taken_alone_ && waiting_to_be_alone_ == 0; }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> inside_ = 0;
  std::atomic<int> waiting_ = 0;
  std::atomic<bool> is_plain_ = true;  // a shared guard then takes no lock
  int waiting_to_be_alone_ = 0;
  bool taken_alone_ = false;
  bool open_ = false;
};

}  // namespace reprise::interpose
