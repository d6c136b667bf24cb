#pragma once

#include <map>

#include "options/record_options.hpp"
#include "record/flight/stream_progress.hpp"

namespace reprise::interpose {

struct FailureEvent {
  capture::Event event;
  std::uint32_t context;
  LaunchMark mark{};    // of a hang
  std::string error{};  // of a fault
};

// Notices faults and hangs, and raises the first. Thread-safe, and never destroyed.
class FaultMonitor {
 public:
  // `raise` returns once the capture is written.
  FaultMonitor(Device& device, const options::RecordOptions& options, std::function<void(const FailureEvent&)> raise);
  FaultMonitor(FaultMonitor&&) = delete;

  // In the current context.
  void add(const Context& context);
  // Null if it is not followed.
  StreamProgress* marks_of(const Context& context);
  void note_other_work();

  // The program has been given an error, and may abort at once. So if it is a fault, this waits for the capture.
  void look_for_fault();
  // Waits for the launches of that context, or of all, for as long as they make progress.
  void drain(const Context* only = nullptr);
  void remove(const Context& context);
  void stop() { is_over_ = true; }

 private:
  using Contexts = std::vector<std::pair<std::uint32_t, StreamProgress*>>;

  Contexts contexts();
  bool has_failed(std::uint32_t context, StreamProgress& marks);
  void raise_once(const FailureEvent& failure, StreamProgress& marks);
  void time_launches();
  void ask_after_stalls();

  Device& device_;
  const options::RecordOptions& options_;
  std::function<void(const FailureEvent&)> raise_;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> is_stalled_ = false;
  std::mutex raising_mutex_;

  std::mutex adding_mutex_;
  std::deque<StreamProgress> marks_;  // they outlast their contexts, since the journal points to their words
  std::mutex mutex_;                  // never held over a call to the driver
  std::map<std::uint32_t, StreamProgress*> live_;
};

}  // namespace reprise::interpose
