#include "device/submission_lock.hpp"

namespace reprise::interpose {

SubmissionLock::Guard::Guard(SubmissionLock& gate, Mode mode, std::chrono::milliseconds patience) : submission_{gate} {
  const bool wants_alone = mode == Mode::alone;
  in_turn_ = !wants_alone && gate.try_to_enter();
  if (in_turn_) return;
  const auto may_pass = [&] {
    return gate.open_ || (wants_alone ? gate.inside_ == 0 : !gate.taken_alone_ && gate.waiting_to_be_alone_ == 0);
  };
  std::unique_lock lock{gate.mutex_};
  gate.waiting_to_be_alone_ += wants_alone;
  gate.update_is_plain();
  in_turn_ = may_pass();
  if (!in_turn_) {
    ++gate.waiting_;
    in_turn_ = gate.changed_.wait_for(lock, patience, may_pass);
    --gate.waiting_;
  }
  in_turn_ &= !gate.open_;
  alone_ = in_turn_ && wants_alone;
  gate.taken_alone_ |= alone_;
  gate.waiting_to_be_alone_ -= wants_alone;
  gate.update_is_plain();
  ++gate.inside_;
}

SubmissionLock::Guard::~Guard() {
  if (alone_) {
    const std::lock_guard lock{submission_.mutex_};
    submission_.taken_alone_ = false;
    submission_.update_is_plain();
  }
  submission_.leave();
}

void SubmissionLock::wake_waiters() {
  const std::lock_guard lock{mutex_};
  changed_.notify_all();
}

bool SubmissionLock::Guard::try_to_enable() {
  const std::lock_guard lock{submission_.mutex_};
  if (submission_.inside_ != 1) return false;
  submission_.open_ = false;
  return in_turn_ = alone_ = submission_.taken_alone_ = true;
}

void SubmissionLock::disable() {
  const std::lock_guard lock{mutex_};
  open_ = true;
  update_is_plain();
  changed_.notify_all();
}

}  // namespace reprise::interpose
