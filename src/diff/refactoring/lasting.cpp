#include "diff/refactoring/lasting.hpp"

namespace reprise::diff {

void LastingDifferences::add(std::uint32_t work, const LaunchDiff& launch) {
  if (work >= fates_.size() || launch.outcome == Outcome::skipped) return;
  fates_[work] = launch.outcome == Outcome::different ? Fate::different : Fate::passed;
}

std::optional<std::uint64_t> LastingDifferences::first() const {
  const BlockUses& uses = timeline_.blocks;
  std::optional<std::uint64_t> first;
  std::unordered_set<std::uint64_t> carried_on;  // blocks that later work reads, and makes something lasting of
  for (auto work = static_cast<std::uint32_t>(fates_.size()); work-- != 0;) {
    const auto blocks = uses.blocks_of(work);
    const auto is_written = [&](std::uint64_t block) { return uses.life_of(block).use_from(work)->writes; };
    const auto outlasts = [&](std::uint64_t block) {
      return is_written(block) && (uses.life_of(block).freed_before == kNone || carried_on.contains(block));
    };
    const bool lasts =
        fates_[work] == Fate::different &&
        (!uses.is_whole(work) || std::ranges::none_of(blocks, is_written) || std::ranges::any_of(blocks, outlasts));
    if (lasts) first = timeline_.work[work].number;
    if (lasts || fates_[work] == Fate::unknown) carried_on.insert(blocks.begin(), blocks.end());
  }
  return first;
}

}  // namespace reprise::diff
