#include "record/journal/size_budget.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "capture/format/layout.hpp"
#include "capture/write/job.hpp"

namespace reprise::interpose {

// Other processes write too, so each takes only a share of what is left before it looks again.
SizeBudget::SizeBudget(fs::path capture, std::optional<std::uint64_t> limit)
    : capture_{std::move(capture)},
      limit_{limit},
      free_space_{fs::space(capture_).available + capture::stored_size(capture_)},
      shares_{std::max(16U, 2 * capture::own_rank().value_or(capture::Rank{}).count.value_or(1))} {}

std::uint64_t SizeBudget::room_within(std::uint64_t size, std::uint64_t left_free) const {
  const std::uint64_t room = size - std::min(size, capture::stored_size(capture_) + unlisted_);
  if (left_free == 0) return room;
  const std::uint64_t available = fs::space(capture_).available;
  return std::min(room, available - std::min(available, left_free));
}

void SizeBudget::admit(std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  if (bytes > allowance_) {
    // The rest of the half is for the log and the indexes. The program may be filling the disk too, and other
    // processes' files without a name show only in what is left.
    const std::uint64_t room = room_ =
        limit_ ? room_within(*limit_, 0) : room_within(free_space_ / 16 * 7, free_space_ / (unlisted_ != 0 ? 2 : 4));
    if (bytes > room && limit_)
      fail<SizeLimitReached>("the capture reached --max-size {}; raise it, or select fewer launches",
                             format_size(*limit_));
    if (bytes > room)
      fail<SizeLimitReached>(
          "the capture may take at most half of the {} that was free on its disk; free some space, select fewer "
          "launches, or give --max-size",
          format_size(free_space_));
    allowance_ = std::max(bytes, room / shares_);
  }
  allowance_ -= bytes;
  room_ -= bytes;
}

std::uint64_t SizeBudget::grant_log(std::uint64_t bytes) const {
  const std::uint64_t allowed = std::min(free_space_, limit_.value_or(0));
  const std::uint64_t rest = free_space_ - allowed;
  const std::uint64_t room = room_within(allowed + rest / 32 * 15, rest / 8);
  if (bytes > room)
    fail<SizeLimitReached>("the log has used up its share of the {} that was free", format_size(free_space_));
  return std::max(bytes, room / shares_);
}

}  // namespace reprise::interpose
