#include "record/gate.hpp"

namespace reprise::interpose {

Gate::Pass::Pass(Gate& gate, Mode mode, std::chrono::milliseconds patience) : gate_{gate}, mode_{mode} {
  const bool alone = mode == Mode::alone;
  const auto may_pass = [&] {
    return gate.open_ || (!gate.taken_alone_ && (alone ? gate.sharing_ : gate.waiting_to_be_alone_) == 0);
  };
  std::unique_lock lock{gate.mutex_};
  gate.waiting_to_be_alone_ += alone;
  granted_ = (may_pass() || gate.changed_.wait_for(lock, patience, may_pass)) && !gate.open_;
  gate.waiting_to_be_alone_ -= alone;
  gate.taken_alone_ |= granted_ && alone;
  gate.sharing_ += granted_ && !alone;
}

Gate::Pass::~Pass() {
  const std::lock_guard lock{gate_.mutex_};
  if (granted_ && mode_ == Mode::alone) gate_.taken_alone_ = false;
  if (granted_ && mode_ == Mode::shared) --gate_.sharing_;
  gate_.changed_.notify_all();
}

void Gate::throw_open() {
  const std::lock_guard lock{mutex_};
  open_ = true;
  changed_.notify_all();
}

}  // namespace reprise::interpose
