#include "diff/refactoring/refactorings.hpp"

namespace reprise::diff {
namespace {

using Life = BlockUses::Life;
using Blocks = std::vector<std::uint64_t>;

// Pairs the blocks that leave a region in one run with those of the other.
class Outputs {
 public:
  struct Pair {
    std::array<std::uint64_t, 2> blocks;
    bool is_sure;  // the same later work reads both, or no other could be its counterpart
  };

  Outputs(const Timelines& runs, const Regions& regions, const Region& region)
      : runs_{runs}, regions_{regions}, region_{region} {}

  // Nothing, if any has no counterpart.
  std::optional<std::vector<Pair>> pair() && {
    std::array<Blocks, 2> unread;
    for (const std::size_t run : {0, 1}) {
      for (std::uint32_t work = region_.begin.at(run); work < region_.end.at(run); ++work)
        if (!runs_.at(run)->blocks.is_whole(work) && is_within_selection(run, work)) return std::nullopt;
      for (const std::uint64_t block : outliving(run, true)) {
        const auto reader = common_reader(run, block);
        if (reader && !pair_by_reader(run, block, *reader)) return std::nullopt;
        // What is freed went into later regions, if anywhere, and those are compared in their turn.
        if (!reader && life_of(run, block).freed_before == kNone) unread.at(run).push_back(block);
      }
    }
    for (const std::size_t run : {0, 1})
      for (const std::uint64_t block : unread.at(run))
        if (!is_paired(run, block) && !pair_by_size(run, block, unread.at(1 - run)) &&
            !pair_by_size(run, block, outliving(1 - run, false)))
          return std::nullopt;
    return std::move(pairs_);
  }

 private:
  const Life& life_of(std::size_t run, std::uint64_t block) const { return runs_.at(run)->blocks.life_of(block); }

  bool is_within_selection(std::size_t run, std::uint32_t place) const {
    const Work& work = runs_.at(run)->work[place];
    return work.kernel != nullptr || runs_.at(run)->transfer_of(work).is_compared;
  }

  // In the order of their first use in it.
  Blocks outliving(std::size_t run, bool only_written) const {
    Blocks found;
    std::unordered_set<std::uint64_t> seen;
    for (std::uint32_t work = region_.begin.at(run); work < region_.end.at(run); ++work) {
      for (const std::uint64_t block : runs_.at(run)->blocks.blocks_of(work)) {
        const Life& life = life_of(run, block);
        const bool writes = std::ranges::lower_bound(life.uses, work, {}, &BlockUses::Use::work)->writes;
        if ((writes || !only_written) && life.freed_before > region_.end.at(run) && !life.is_workspace &&
            is_within_selection(run, work) && seen.insert(block).second)
          found.push_back(block);
      }
    }
    return found;
  }

  // None, if a later region writes it first, or no work that both runs have is given it.
  std::optional<std::uint32_t> common_reader(std::size_t run, std::uint64_t block) const {
    const std::vector<BlockUses::Use>& uses = life_of(run, block).uses;
    for (auto use = std::ranges::lower_bound(uses, region_.end.at(run), {}, &BlockUses::Use::work); use != uses.end();
         ++use) {
      if (regions_.is_common(run, use->work)) return use->work;
      if (use->writes) break;
    }
    return std::nullopt;
  }

  bool is_paired(std::size_t run, std::uint64_t block) const {
    return std::ranges::any_of(pairs_, [&](const Pair& one) { return one.blocks.at(run) == block; });
  }

  bool add(std::size_t run, std::uint64_t ours, std::uint64_t theirs, bool is_sure) {
    if (life_of(run, ours).size != life_of(1 - run, theirs).size) return false;
    const auto blocks = run == 0 ? std::array{ours, theirs} : std::array{theirs, ours};
    if (std::ranges::count(pairs_, blocks, &Pair::blocks) == 0) pairs_.push_back({blocks, is_sure});
    return true;
  }

  bool pair_by_reader(std::size_t run, std::uint64_t block, std::uint32_t reader) {
    const BlockUses& ours = runs_.at(run)->blocks;
    const BlockUses& theirs = runs_.at(1 - run)->blocks;
    const std::uint32_t twin = runs_.at(run)->work[reader].twin;
    const std::size_t position = std::ranges::find(ours.blocks_of(reader), block) - ours.blocks_of(reader).begin();
    if (ours.given_to(reader) != theirs.given_to(twin) || position >= ours.given_to(reader)) return false;
    // The other run may make its counterpart only later.
    const std::uint64_t other = theirs.blocks_of(twin)[position];
    const auto is_written_later = [&](const BlockUses::Use& use) {
      return use.writes && use.work >= region_.end.at(1 - run) && use.work < twin;
    };
    return std::ranges::any_of(theirs.life_of(other).uses, is_written_later) || add(run, block, other, true);
  }

  bool pair_by_size(std::size_t run, std::uint64_t block, Blocks candidates) {
    std::erase_if(candidates, [&](std::uint64_t other) {
      return is_paired(1 - run, other) || life_of(1 - run, other).size != life_of(run, block).size;
    });
    return !candidates.empty() && add(run, block, candidates[0], candidates.size() == 1);
  }

  const Timelines& runs_;
  const Regions& regions_;
  const Region& region_;
  std::vector<Pair> pairs_;
};

struct Written {
  BlockPeriod period;
  std::uint32_t last_launch = kNone;  // in the region
};

// A copy's bytes show only in the next launch that is given them.
std::optional<Written> written_in(const Timeline& timeline, std::uint64_t block, std::uint32_t begin,
                                  std::uint32_t end) {
  const Life& life = timeline.blocks.life_of(block);
  const auto is_launch = [&](const BlockUses::Use& use) { return timeline.work[use.work].kernel != nullptr; };
  const auto first = std::ranges::lower_bound(life.uses, begin, {}, &BlockUses::Use::work);
  const auto next = std::ranges::lower_bound(life.uses, end, {}, &BlockUses::Use::work);
  const auto last = std::find_if(std::make_reverse_iterator(next), life.uses.rend(),
                                 [&](const BlockUses::Use& use) { return is_launch(use) || use.writes; });
  const bool ends_in_launch = last != life.uses.rend() && is_launch(*last);
  if (!ends_in_launch && (next == life.uses.end() || !is_launch(*next))) return std::nullopt;
  const LaunchMoment at_end{timeline.work[ends_in_launch ? last->work : next->work].number, ends_in_launch};
  Written written{{life.address, life.size, at_end, at_end}};
  if (ends_in_launch && last->work >= begin) written.last_launch = last->work;
  // Nothing shows what a copy overwrote, so then all of the block counts.
  if (std::any_of(first, next, [&](const BlockUses::Use& use) { return use.writes && !is_launch(use); })) {
    written.period.start.reset();
  } else if (const auto launch = std::find_if(first, next, is_launch); launch != next) {
    written.period.start = {timeline.work[launch->work].number};
  }
  return written;
}

}  // namespace

Refactorings::Refactorings(const Timelines& runs, const Alignment& alignment, const Rules& rules)
    : runs_{runs}, regions_{runs, alignment}, comparison_{runs[0]->process, runs[1]->process, rules} {}

const RegionResult& Refactorings::result_of(const Region& region) {
  const auto [entry, is_new] = results_.try_emplace(region);
  if (!is_new) return entry->second;
  RegionResult result{&entry->first};
  entry->second = result;
  const auto pairs = Outputs{runs_, regions_, region}.pair();
  if (!pairs) return entry->second;
  for (const auto& [blocks, is_sure] : *pairs) {
    const auto ours = written_in(*runs_[0], blocks[0], region.begin[0], region.end[0]);
    const auto theirs = written_in(*runs_[1], blocks[1], region.begin[1], region.end[1]);
    if (!ours || !theirs) return entry->second;
    auto [is_comparable, have_like_layouts, difference] = comparison_.compare({ours->period, theirs->period});
    const bool differs = difference && difference->standing > Standing::close;
    if (!is_comparable || (differs && !(is_sure && have_like_layouts))) return entry->second;
    result.has_compared = true;
    if (!difference) continue;
    if (result.differences.empty() || difference->standing > worst_standing(result.differences))
      result.writers = {ours->last_launch, theirs->last_launch};
    result.differences.push_back(std::move(*difference));
  }
  std::ranges::stable_sort(result.differences, std::greater{}, &Difference::standing);
  result.is_decided = true;
  return entry->second = std::move(result);
}

const RegionResult* Refactorings::result_of_call(const Region& changed) {
  for (std::optional<std::string> module = changed.module; module; module = parent_module(*module))
    if (const RegionResult& result = result_of(regions_.call_around(changed, *module)); result.is_decided)
      return &result;
  return nullptr;
}

const RegionResult& Refactorings::result_for(const Region& changed) {
  const RegionResult& own = result_of(changed);
  const RegionResult* call = own.passes() ? nullptr : result_of_call(changed);
  return call != nullptr && (call->passes() || !own.is_decided) ? *call : own;
}

const RegionResult* Refactorings::passing_call_around(std::uint32_t work) {
  if (!passing_calls_) {
    passing_calls_.emplace();
    for (const Region& changed : regions_.changed())
      if (const RegionResult* call = result_of_call(changed); call != nullptr && call->passes() && call->has_compared)
        if (passing_calls_->empty() || passing_calls_->back() != call) passing_calls_->push_back(call);
  }
  const auto found =
      std::ranges::find_if(*passing_calls_, [&](const RegionResult* call) { return call->region->holds(0, work); });
  return found == passing_calls_->end() ? nullptr : *found;
}

}  // namespace reprise::diff
