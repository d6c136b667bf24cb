#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace reprise::interpose {

// Keeps other threads from queueing work between a launch and its snapshots. It is a readers-writer lock that can be
// thrown open, because its holder may be blocked in the driver on something that only a waiting thread can do.
class Gate {
 public:
  enum class Mode { shared, alone };

  class Pass {
   public:
    // Waits for at most `patience`.
    Pass(Gate& gate, Mode mode, std::chrono::milliseconds patience);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

    explicit operator bool() const { return granted_; }

   private:
    Gate& gate_;
    Mode mode_;
    bool granted_ = false;
  };

  // From now on, nobody waits and nobody gets a pass.
  void throw_open();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int sharing_ = 0;
  int waiting_to_be_alone_ = 0;
  bool taken_alone_ = false;
  bool open_ = false;
};

}  // namespace reprise::interpose
