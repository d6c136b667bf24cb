#include "diff/refactoring/region_verdicts.hpp"

namespace reprise::diff {
namespace {

std::size_t launches_in(const Timeline& timeline, std::uint32_t begin, std::uint32_t end) {
  return std::ranges::count_if(std::span{timeline.work}.subspan(begin, end - begin),
                               [](const Work& one) { return one.kernel != nullptr; });
}

capture::Origin origin_at(const Timeline& timeline, std::uint32_t place) {
  const std::uint64_t number = timeline.work[place].number;
  capture::LaunchList list{timeline.process, number};
  while (list.next() && list.launch().number < number) continue;
  return origin_of(timeline.process, list.launch());
}

}  // namespace

bool is_one_for_one(const Timelines& runs, const Region& changed) {
  return launches_in(*runs[0], changed.begin[0], changed.end[0]) == 1 &&
         launches_in(*runs[1], changed.begin[1], changed.end[1]) == 1;
}

bool has_same_kernels(const Timelines& runs, const Region& changed) {
  const auto ours = std::span{runs[0]->work}.first(changed.end[0]).subspan(changed.begin[0]);
  return launches_in(*runs[0], changed.begin[0], changed.end[0]) ==
             launches_in(*runs[1], changed.begin[1], changed.end[1]) &&
         std::ranges::all_of(ours, [&](const Work& one) {
           return one.kernel == nullptr || (one.twin != kNone && one.build == runs[1]->work[one.twin].build);
         });
}

void judge_in_region(const Timelines& runs, const RegionResult& result, Alignment::Step step, bool is_writer,
                     LaunchDiff& launch) {
  const auto conclude = [&](Outcome outcome, std::string reason) {
    launch.outcome = outcome;
    launch.reason = std::move(reason);
  };
  const auto& [ours, theirs] = result.writers;
  launch.is_refactored = !result.compared.empty();
  launch.is_renamed = false;
  launch.origin = step.first != kNone ? origin_at(*runs[0], step.first) : origin_at(*runs[1], step.second);
  if (is_writer) launch.differences = result.differences;
  if (result.passes() && result.differences.empty()) return conclude(Outcome::equal, {});
  if (result.passes())
    return conclude(Outcome::close,
                    "the runs launch different kernels here, and their results are within the tolerance");
  if (!result.is_decided)
    return conclude(Outcome::skipped,
                    "the runs launch different kernels here, and not all their results can be paired");
  if (!is_writer)
    return conclude(Outcome::skipped, "only one run takes this step, and the result that it leads to differs");
  if (theirs != kNone && step.first == ours) {
    const Work& twin = runs[1]->work[theirs];
    launch.is_replaced = step.second == kNone;
    launch.second = {twin.number, twin.ordinal, twin.kernel, twin.site};
    launch.is_renamed = ours != kNone && runs[0]->work[ours].name != twin.name;
  }
  const std::string module = result.region.module.value_or("");
  const bool is_other_build = ours != kNone && theirs != kNone && !launch.is_renamed &&
                              runs[0]->work[ours].build != runs[1]->work[theirs].build;
  const std::string what = is_other_build   ? "the second run launched another build of it here"
                           : module.empty() ? "the runs launch different kernels here"
                                            : "the runs launch different kernels in module " + module;
  launch.is_undecided = result.differences[0].standing == Standing::undecided;
  launch.is_undecided ? conclude(Outcome::skipped, what + ", and the result may differ")
                      : conclude(Outcome::different, what + ", and the result differs");
}

}  // namespace reprise::diff
