#include "diff/replay_result.hpp"

namespace reprise::diff {

std::uint64_t ReplayResult::count(Verdict verdict) const {
  return std::ranges::count(launches, verdict, &ReplayedLaunch::verdict);
}

ExitStatus ReplayResult::exit_status(bool allow_skipped) const {
  if (damage) return ExitStatus::error;
  if (count(Verdict::mismatch) + count(Verdict::fault) + count(Verdict::hang) != 0) return ExitStatus::finding;
  const bool left_out = count(Verdict::skipped) != 0 || !doubts.empty();
  const bool too_noisy = std::ranges::any_of(launches, &ReplayedLaunch::beyond_rounding);
  const bool compared_nothing = count(Verdict::skipped) == launches.size();
  return compared_nothing || too_noisy || (left_out && !allow_skipped) ? ExitStatus::inconclusive : ExitStatus::holds;
}

}  // namespace reprise::diff
