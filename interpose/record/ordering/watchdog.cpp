#include "record/ordering/watchdog.hpp"

namespace reprise::interpose {

void Watchdog::note_launch(std::uint32_t before, std::uint32_t kernel, std::uint32_t finished) {
  const std::lock_guard lock{mutex_};
  while (!queued_.empty() && queued_.front().before < finished) queued_.pop_front();
  queued_.push_back({before, kernel, blocking_.exchange(false)});
}

std::optional<Watchdog::Duration> Watchdog::judge(Duration stalled, std::uint32_t finished) {
  if (stalled <= hold_) return std::nullopt;
  const std::lock_guard lock{mutex_};
  while (!queued_.empty() && queued_.front().before < finished) queued_.pop_front();
  if (!queued_.empty() && queued_.front().before == finished) {
    waiters_.insert(queued_.front().kernel);
    has_waiters_ = true;
    return hold_;
  }
  if (!queued_.empty() && queued_.front().follows_blocking) return hold_;
  return stalled > timeout_ ? std::optional{timeout_} : std::nullopt;
}

bool Watchdog::waits_for_others(std::uint32_t kernel) {
  if (!has_waiters_) return false;
  const std::lock_guard lock{mutex_};
  return waiters_.contains(kernel);
}

}  // namespace reprise::interpose
