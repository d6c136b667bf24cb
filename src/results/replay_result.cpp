#include "results/replay_result.hpp"

namespace reprise::results {

std::uint64_t ReplayResult::count(Verdict verdict) const {
  return std::ranges::count(launches, verdict, &ReplayedLaunch::verdict);
}

std::uint64_t ReplayResult::ran_new_code() const {
  return std::ranges::count_if(launches, &ReplayedLaunch::tests_new_code);
}

bool ReplayResult::fails(const ReplayedLaunch& launch) const {
  return (launch.verdict == Verdict::mismatch && !accepted) || launch.verdict == Verdict::fault ||
         launch.verdict == Verdict::hang || (is_strict && launch.verdict == Verdict::nondeterministic);
}

ExitStatus ReplayResult::exit_status(bool allow_skipped) const {
  if (damage) return ExitStatus::error;
  if (!tool_failure.empty() ||
      std::ranges::any_of(launches, [&](const ReplayedLaunch& launch) { return fails(launch); }))
    return ExitStatus::finding;
  const bool left_out = count(Verdict::skipped) + count(ReplayedInterval::Outcome::skipped) != 0 || !warnings.empty();
  const bool is_undecided =
      std::ranges::any_of(launches, &ReplayedLaunch::is_undecided) || count(ReplayedInterval::Outcome::drifted) != 0;
  const bool compared_nothing = new_files.empty() ? !compared_any() : ran_new_code() == 0;
  return compared_nothing || is_undecided || (left_out && !allow_skipped) ? ExitStatus::inconclusive
                                                                          : ExitStatus::holds;
}

}  // namespace reprise::results
