#include "diff/refactoring/refactorings.hpp"

namespace reprise::diff {
namespace {

struct Written {
  BlockPeriod period;
  std::uint32_t last_launch = kNone;  // in the region
};

// The first launch after the block's last write that may have it in scope. A copy's bytes show only there.
std::optional<LaunchMoment> moment_after(const Timeline& timeline, const BlockUses::Life& life, std::uint32_t end) {
  const auto next = life.use_from(end);
  if (next != life.uses.end() && timeline.work[next->work].kernel != nullptr)
    return LaunchMoment{timeline.work[next->work].number};
  const auto write = std::find_if(next, life.uses.end(), [](const BlockUses::Use& use) { return use.writes; });
  const std::size_t limit = write != life.uses.end() ? write->work : timeline.work.size();
  for (std::uint32_t place = end; place < std::min<std::size_t>(limit, life.freed_before); ++place)
    if (timeline.work[place].kernel != nullptr) return LaunchMoment{timeline.work[place].number};
  return std::nullopt;
}

std::optional<Written> written_in(const Timeline& timeline, std::uint64_t block, std::uint32_t begin,
                                  std::uint32_t end) {
  const BlockUses::Life& life = timeline.blocks.life_of(block);
  const auto is_launch = [&](const BlockUses::Use& use) { return timeline.work[use.work].kernel != nullptr; };
  const auto first = life.use_from(begin);
  const auto next = life.use_from(end);
  const auto last = std::find_if(std::make_reverse_iterator(next), life.uses.rend(),
                                 [&](const BlockUses::Use& use) { return is_launch(use) || use.writes; });
  const bool ends_in_launch = last != life.uses.rend() && is_launch(*last);
  const auto at_end = ends_in_launch ? LaunchMoment{timeline.work[last->work].number, true}
                                     : moment_after(timeline, life, last != life.uses.rend() ? last->work + 1 : begin);
  if (!at_end) return std::nullopt;
  Written written{{life.address, life.size, at_end, *at_end}};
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

RegionResult Refactorings::compare(const Region& region, Extra extra) {
  RegionResult undecided{region};
  const auto pairs = pair_outputs(runs_, regions_, region, extra);
  if (!pairs) return undecided;
  RegionResult result{region, true};
  for (const auto& [blocks, by] : *pairs) {
    const auto ours = written_in(*runs_[0], blocks[0], region.begin[0], region.end[0]);
    const auto theirs = written_in(*runs_[1], blocks[1], region.begin[1], region.end[1]);
    auto [is_comparable, have_like_layouts, difference] =
        ours && theirs ? comparison_.compare({ours->period, theirs->period}) : BlockComparison::Result{false};
    // In another layout, the same bytes are the same only to a kernel that both runs launch on them.
    const bool differs = difference && difference->standing > Standing::close;
    if (!ours || !theirs || !is_comparable || (differs && by == OutputPair::By::guess) ||
        by == OutputPair::By::other_view || (!have_like_layouts && (differs || by != OutputPair::By::reader))) {
      result.is_decided = false;
      undecided.has_other_layouts |= !have_like_layouts || by == OutputPair::By::other_view;
      continue;
    }
    result.compared.push_back(blocks);
    if (!difference) continue;
    if (result.differences.empty() || difference->standing > worst_standing(result.differences))
      result.writers = {ours->last_launch, theirs->last_launch};
    result.differences.push_back(std::move(*difference));
  }
  std::ranges::stable_sort(result.differences, std::greater{}, &Difference::standing);
  result.is_decided |= result.fails();
  return result.is_decided ? result : undecided;
}

// A region may span several modules. The first whose own result differs is the place to look.
void Refactorings::narrow(RegionResult& result) {
  for (const Region& part : regions_.by_module(result.region)) {
    RegionResult own = compare(part, Extra::all);
    if (own.passes()) continue;
    if (!own.fails()) return;
    narrow(own);
    result = std::move(own);
    return;
  }
}

const RegionResult& Refactorings::result_of(const Region& region) {
  if (const auto known = results_.find(region); known != results_.end()) return known->second;
  RegionResult result = compare(region, Extra::last_result);
  if (result.fails()) narrow(result);
  return results_[region] = std::move(result);
}

const RegionResult* Refactorings::result_of_call(const Region& changed) {
  for (std::optional<std::string> module = changed.module; module; module = parent_module(*module))
    if (const RegionResult& result = result_of(regions_.call_around(changed, *module)); result.is_decided)
      return &result;
  return changed.module ? &result_of(regions_.call_around(changed, *changed.module)) : nullptr;
}

const RegionResult& Refactorings::result_for(const Region& changed) {
  const RegionResult& own = result_of(changed);
  const RegionResult* call = own.passes() ? nullptr : result_of_call(changed);
  if (call == nullptr) return own;
  // Inside a call, a launch that both runs have may be another step in each.
  return own.fails() && (call->fails() || call->region.end == changed.end) && !call->passes() ? own : *call;
}

const RegionResult* Refactorings::call_around(std::uint32_t work) {
  if (calls_.empty()) {
    calls_.resize(runs_[0]->work.size());
    std::set<const RegionResult*> seen;
    for (const Region& changed : regions_.changed()) {
      const RegionResult* call = result_of_call(changed);
      if (call == nullptr || call->fails() || (call->passes() && call->compared.empty()) || !seen.insert(call).second)
        continue;
      for (std::uint32_t place = call->region.begin[0]; place < call->region.end[0]; ++place)
        if (calls_[place] == nullptr || call->passes()) calls_[place] = call;
    }
  }
  return calls_[work];
}

}  // namespace reprise::diff
