#include "record/flight/fault_monitor.hpp"

#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;
using capture::Event;

constexpr auto kTick = 20ms;

}  // namespace

// The threads are never joined: one may be blocked in the driver, behind a kernel that hangs.
FaultMonitor::FaultMonitor(Device& device, const options::RecordOptions& options,
                           std::function<void(const FailureEvent&)> raise)
    : device_{device}, options_{options}, raise_{std::move(raise)} {
  start_quiet_thread("reprise-hangs", [this] { time_launches(); }).detach();
  start_quiet_thread("reprise-faults", [this] { ask_after_stalls(); }).detach();
}

void FaultMonitor::add(const Context& context) {
  const std::lock_guard adding{adding_mutex_};
  StreamProgress* marks = &marks_.emplace_back(device_, context);
  const std::lock_guard lock{mutex_};
  live_[context.record.id] = marks;
}

void FaultMonitor::remove(const Context& context) {
  const std::lock_guard lock{mutex_};
  live_.erase(context.record.id);
}

StreamProgress* FaultMonitor::marks_of(const Context& context) {
  const std::lock_guard lock{mutex_};
  const auto found = live_.find(context.record.id);
  return found == live_.end() ? nullptr : found->second;
}

void FaultMonitor::note_other_work() {
  const std::lock_guard lock{mutex_};
  for (const auto& [context, marks] : live_) marks->note_other_work();
}

FaultMonitor::Contexts FaultMonitor::contexts() {
  const std::lock_guard lock{mutex_};
  return {live_.begin(), live_.end()};
}

// Every thread that gets here waits for the first, since any of them may go on to abort.
void FaultMonitor::raise_once(const FailureEvent& failure, StreamProgress& marks) {
  const std::lock_guard lock{raising_mutex_};
  if (is_over_) return;
  // After a fault every call returns. In a hang, that of the launch itself may not.
  if (failure.event == Event::fault) poll_until(1s, [&] { return marks.unlogged == 0; });
  marks.interrupt();
  raise_(failure);
  is_over_ = true;
}

bool FaultMonitor::has_failed(std::uint32_t context, StreamProgress& marks) {
  const CUresult fault = marks.ask_driver();
  if (fault != CUDA_SUCCESS) raise_once({Event::fault, context, {}, error_name(device_, fault)}, marks);
  return fault != CUDA_SUCCESS;
}

void FaultMonitor::look_for_fault() {
  if (is_over_) return;
  for (const auto& [context, marks] : contexts()) has_failed(context, *marks);
}

void FaultMonitor::drain(const Context* only) {
  for (const auto& entry : contexts()) {
    if (only != nullptr && entry.first != only->record.id) continue;
    StreamProgress& marks = *entry.second;
    const auto is_done = [&] {
      return is_over_ || marks.is_left_alone() || has_failed(entry.first, marks) || marks.is_idle();
    };
    for (std::uint64_t last = marks.progress(); !poll_until(options_.timeout + 10 * kTick, is_done);)
      if (std::exchange(last, marks.progress()) == marks.progress()) break;
    marks.leave_alone();
  }
  const std::lock_guard wait_for_capture{raising_mutex_};
}

// It makes no call to the driver, where another thread may be waiting for the stuck kernel with a lock held.
void FaultMonitor::time_launches() {
  using Clock = std::chrono::steady_clock;
  for (auto last = Clock::now(); !is_over_; std::this_thread::sleep_for(kTick)) {
    // Time in which the whole process was stopped does not count.
    const auto elapsed = std::chrono::round<std::chrono::milliseconds>(Clock::now() - last);
    last += elapsed;
    for (const auto& [context, marks] : contexts()) {
      const StreamProgress::Stall stall = marks->measure(std::min(elapsed, 10 * kTick));
      if (stall.length != 0ms) is_stalled_ = true;
      // A fault stalls a stream too, and the other thread needs a moment to find that out.
      if (stall.length >= std::max(options_.timeout, 5 * kTick) && options_.times_launches())
        raise_once({Event::hang, context, stall.mark}, *marks);
    }
  }
}

void FaultMonitor::ask_after_stalls() {
  for (; !is_over_; std::this_thread::sleep_for(kTick))
    if (is_stalled_.exchange(false)) look_for_fault();
}

}  // namespace reprise::interpose
