#include "record/size_budget.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "capture/layout.hpp"

namespace reprise::interpose {

std::uint64_t SizeBudget::room_left() const {
  if (limit_) return *limit_ - std::min(*limit_, capture::stored_size(capture_) + unlisted_);
  constexpr std::uint64_t kMostReserved = std::uint64_t{2} << 30;
  const fs::space_info disk = fs::space(capture_);
  return disk.available - std::min({disk.available, disk.capacity / 20, kMostReserved});
}

void SizeBudget::admit(std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  if (bytes > allowance_) {
    // Other processes write too, so this takes only a share of what is left before it looks again.
    constexpr std::uint64_t kShares = 16;
    const std::uint64_t room = room_ = room_left();
    if (bytes > room && limit_)
      fail<SizeLimitReached>("the capture reached --max-size {}; raise it, or select fewer launches",
                             format_size(*limit_));
    if (bytes > room)
      fail<SizeLimitReached>("the disk of {} is nearly full; free some space, or select fewer launches",
                             capture_.string());
    allowance_ = std::max(bytes, room / kShares);
  }
  allowance_ -= bytes;
  room_ -= bytes;
}

}  // namespace reprise::interpose
