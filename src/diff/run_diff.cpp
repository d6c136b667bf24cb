#include "diff/run_diff.hpp"

#include "base/quantity.hpp"
#include "capture/launch_table.hpp"

namespace reprise::diff {
namespace {

using capture::Cursor;
using capture::LaunchList;
using capture::Process;

const std::string& symbol_of(const auto& cursor) { return cursor.process().kernel(cursor.launch()).symbol; }

LaunchComparison only_in(const auto& cursor, const Process& other, const char* other_name) {
  if (other.complete() && cursor.launch().number >= other.index().seen)
    return {Outcome::different,
            fmt::format("the {} run ended after {}", other_name, counted(other.index().seen, "launch"))};
  return {Outcome::skipped, fmt::format("the {} run did not record it", other_name)};
}

using diff::compare_launch;

LaunchComparison compare_launch(const LaunchList& first, const LaunchList& second) {
  return without_results(first.launch(), second.launch())
      .value_or(LaunchComparison{Outcome::skipped, "a run has no memory"});
}

template <class Walker>
void compare_processes(const Process& first_process, const Process& second_process, const capture::Selection& selection,
                       const std::function<void()>& progress, RunDiff& result) {
  const auto add = [&](const Walker& cursor, const auto& compare) {
    LaunchComparison comparison = compare();
    const std::uint64_t earlier = result.counts.at(static_cast<std::size_t>(comparison.outcome))++;
    const bool is_first_divergence = comparison.outcome == Outcome::different && earlier == 0;
    if (comparison.outcome != Outcome::equal && (result.others.size() < RunDiff::kMostListed || is_first_divergence)) {
      result.others.push_back(
          {{first_process.number(), cursor.launch().number}, symbol_of(cursor), std::move(comparison)});
    }
  };
  Walker first{first_process};
  Walker second{second_process};
  for (bool has_first = first.next(), has_second = second.next(); has_first || has_second;) {
    const bool take_first = has_first && (!has_second || first.launch().number <= second.launch().number);
    const bool take_second = has_second && (!has_first || second.launch().number <= first.launch().number);
    const bool selected = (take_first && selection.selects(first_process, first.launch())) ||
                          (take_second && selection.selects(second_process, second.launch()));
    if (selected && !take_second) {
      add(first, [&] { return only_in(first, second_process, "second"); });
    } else if (selected && !take_first) {
      add(second, [&] { return only_in(second, first_process, "first"); });
    } else if (selected && symbol_of(first) != symbol_of(second)) {
      add(first, [&] {
        return LaunchComparison{Outcome::different,
                                "the second run launched " + short_name(symbol_of(second)) + " here"};
      });
    } else if (selected) {
      add(first, [&] { return compare_launch(first, second); });
    }
    if (take_first) progress();
    if (take_first) has_first = first.next();
    if (take_second) has_second = second.next();
  }
}

}  // namespace

const LaunchDiff* RunDiff::first_divergence() const {
  const auto found =
      std::ranges::find(others, Outcome::different, [](const LaunchDiff& launch) { return launch.comparison.outcome; });
  return found == others.end() ? nullptr : &*found;
}

ExitStatus RunDiff::exit_status(bool allow_skipped) const {
  if (damage) return ExitStatus::error;
  if (first_divergence() != nullptr) return ExitStatus::finding;
  const bool left_out = !others.empty() || !doubts.empty();
  return count(Outcome::equal) == 0 || (left_out && !allow_skipped) ? ExitStatus::inconclusive : ExitStatus::holds;
}

RunDiff compare_runs(const capture::Capture& first, const capture::Capture& second, const capture::Selection& selection,
                     const std::function<void()>& progress) {
  RunDiff result;
  result.damage = first.damage() ? first.damage() : second.damage();
  result.doubts = first.omissions();
  std::ranges::move(second.omissions(), std::back_inserter(result.doubts));
  for (const auto& [ours, theirs] : {std::pair{&first, &second}, {&second, &first}})
    for (const Process& process : ours->processes())
      if (theirs->find(process.number()) == nullptr)
        result.doubts.push_back(
            fmt::format("only the {} run has process {}", ours == &first ? "first" : "second", process.number()));
  try {
    for (const Process& process : first.processes()) {
      const Process* other = second.find(process.number());
      if (other == nullptr) continue;
      // With only a log, there is nothing to compare but the sequence of kernels.
      const bool is_log =
          process.info().state == capture::StateLevel::none || other->info().state == capture::StateLevel::none;
      (is_log ? compare_processes<LaunchList> : compare_processes<Cursor>)(process, *other, selection, progress,
                                                                           result);
    }
  } catch (const capture::Damage& damage) {
    if (!result.damage) result.damage = damage.what();
  }
  return result;
}

}  // namespace reprise::diff
