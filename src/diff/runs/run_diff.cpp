#include "diff/runs/run_diff.hpp"

#include "diff/runs/process_diff.hpp"

namespace reprise::diff {
namespace {

using capture::Capture;
using capture::Process;

constexpr std::size_t kMostListed = 20'000;
constexpr std::size_t kMostListedWithEqual = 500'000;
constexpr std::size_t kMostOthers = 5;

void add(RunDiff& result, LaunchDiff launch, bool lists_all, bool is_first_difference) {
  const bool is_first_of_its_kind =
      result.counts.at(static_cast<std::size_t>(launch.outcome))++ == 0 || is_first_difference;
  result.causes += launch.outcome == Outcome::different && launch.blame && launch.blame->role == Role::cause;
  // What is discounted by its hash alone, or for having no twin, shows nothing about the second run.
  const auto has_values = [](const Difference& difference) { return difference.values.has_value(); };
  result.passed += (launch.outcome == Outcome::equal && launch.first && launch.second) ||
                   (launch.outcome < Outcome::different &&
                    (launch.is_refactored || std::ranges::any_of(launch.differences, has_values)));
  result.idle += launch.outcome == Outcome::equal && launch.wrote_nothing;
  result.unchecked += launch.is_unchecked();
  result.added += !launch.first && !launch.is_unrecorded;
  result.removed += (!launch.second || launch.is_replaced) && !launch.is_unrecorded;
  result.renamed += launch.is_renamed;
  const bool is_first_undecided = launch.is_undecided && result.undecided++ == 0;
  if (launch.outcome == Outcome::equal && !launch.is_renamed && !lists_all) return;
  if (result.launches.size() < (lists_all ? kMostListedWithEqual : kMostListed) || is_first_of_its_kind ||
      is_first_undecided) {
    result.launches.push_back(std::move(launch));
  } else {
    ++result.unlisted;
  }
}

void add_once(std::vector<std::string>& lines, const std::string& line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(line);
}

void compare_settings(const Capture& first, const Capture& second, const Rules& rules, RunDiff& result) {
  for (const auto& [ours, theirs] : {std::pair{&first, &second}, {&second, &first}})
    for (const Process& process : ours->processes())
      if (theirs->find(process.number()) == nullptr)
        result.warnings.push_back(
            fmt::format("only the {} run has process {}", ours == &first ? "first" : "second", process.number()));
  for (const Process& process : first.processes()) {
    const Process* other = second.find(process.number());
    if (other == nullptr) continue;
    for (const std::string& line : setting_changes(process, *other)) add_once(result.settings, line);
    result.lacks_tolerance |= have_other_architectures(process, *other) && !rules.has_tolerance();
  }
}

// The copies and the order that differ between good runs.
class WorkNoise {
 public:
  void learn(const WorkDiff& found) {
    constexpr std::uint64_t kAbsencesForEach = 2;
    spare_absences_ += found.level == WorkDiff::Level::skipped ? kAbsencesForEach : 0;
    if (found.subject != kNone) subjects_.emplace(found.level, found.subject);
  }

  bool explains(const WorkDiff& found) {
    if (subjects_.contains({found.level, found.subject})) return true;
    if (found.level != WorkDiff::Level::skipped || spare_absences_ == 0) return false;
    --spare_absences_;
    return true;
  }

 private:
  std::set<std::pair<WorkDiff::Level, std::uint32_t>> subjects_;
  std::uint64_t spare_absences_ = 0;
};

NoiseProfile learn_noise(const Process& process, const DiffOptions& options, WorkNoise& work_noise,
                         const std::function<void()>& progress) {
  NoiseProfile noise;
  for (const Capture* good : options.noise) {
    const Process* twin = good->find(process.number());
    if (twin == nullptr) continue;
    std::uint64_t launches = 0;
    std::uint64_t shared = 0;
    const auto learn = [&](const LaunchDiff& launch) {
      noise.learn(launch);
      launches += launch.first.has_value();
      shared += launch.first && launch.second && !launch.is_renamed;
    };
    compare_processes(
        process, *twin, options, {}, learn, [&](const WorkDiff& found) { work_noise.learn(found); }, progress);
    if (shared * 2 < launches)
      fail(
          "{} has only {} of the first run's {} launches, so it is no run of the same program; give --noise one that "
          "is",
          good->folder().string(), shared, launches);
  }
  return noise;
}

// Where all ranks make as many collectives, their count is a clock that all share.
struct RankProgress {
  const Process* process;
  std::vector<std::uint64_t> collectives{};                  // their launches
  std::optional<std::pair<std::uint64_t, bool>> diverged{};  // at that count, and whether in a collective
  std::optional<std::uint64_t> first_lasting{};
  std::optional<std::pair<std::uint64_t, RunDiff::RankInput>> other_input{};
  std::uint64_t unknown_input = UINT64_MAX;  // the first that may have differed
  std::unordered_map<const capture::Kernel*, bool> kinds{};

  // True for its first difference.
  bool add(const LaunchDiff& launch) {
    const auto [kind, is_new] = kinds.try_emplace(launch.either().kernel);
    if (is_new) kind->second = is_collective(launch.symbol());
    const bool is_first = launch.outcome == Outcome::different && !diverged;
    if (is_first) diverged = {collectives.size(), kind->second};
    if (launch.was_given_other_input && !other_input)
      other_input = {collectives.size(),
                     {process->info().rank.value_or(process->number()), launch.id(), launch.may_be_unused}};
    if (launch.may_have_other_input) unknown_input = std::min<std::uint64_t>(unknown_input, collectives.size());
    if (kind->second && launch.first) collectives.push_back(launch.first->number);
    return is_first;
  }

  // What differed before that was passed on to nothing.
  void take_lasting(std::optional<std::uint64_t> launch) {
    first_lasting = launch;
    if (!launch || !diverged) return;
    const auto next = std::ranges::lower_bound(collectives, *launch);
    diverged = {next - collectives.begin(), next != collectives.end() && *next == *launch};
  }
};

void find_first_rank(const std::vector<RankProgress>& ranks, RunDiff& result) {
  std::set<std::size_t> totals;
  std::uint64_t earliest_input = UINT64_MAX;
  std::uint64_t earliest_unknown = UINT64_MAX;
  for (const RankProgress& rank : ranks) {
    if (!rank.collectives.empty()) totals.insert(rank.collectives.size());
    if (rank.other_input) earliest_input = std::min(earliest_input, rank.other_input->first);
    earliest_unknown = std::min(earliest_unknown, rank.unknown_input);
  }
  const bool has_clock = totals.size() <= 1;
  // Without one, a rank that began to differ in its own work is the likelier cause.
  const auto order = [&](const RankProgress& rank) {
    const auto [count, is_in_collective] = rank.diverged.value_or(std::pair{UINT64_MAX, true});
    return std::tuple{!has_clock && is_in_collective, count, is_in_collective};
  };
  if (const auto first = std::ranges::min_element(ranks, {}, order); first != ranks.end())
    std::tie(result.first_process, result.first_lasting) = std::tuple{first->process->number(), first->first_lasting};
  if (!has_clock || earliest_unknown < earliest_input) return;
  for (const RankProgress& rank : ranks)
    if (rank.other_input && rank.other_input->first == earliest_input)
      result.first_inputs.push_back(rank.other_input->second);
}

}  // namespace

const LaunchDiff* RunDiff::first_difference() const {
  const auto found = std::ranges::find_if(launches, [&](const LaunchDiff& one) {
    return one.outcome == Outcome::different && one.process == first_process;
  });
  return found != launches.end() ? &*found : nullptr;
}

const LaunchDiff* RunDiff::first_divergence() const {
  const auto is_lasting = [&](const LaunchDiff& one) {
    return one.outcome == Outcome::different && one.process == first_process &&
           (!one.first || one.first->number == first_lasting);
  };
  const auto lasting = first_lasting ? std::ranges::find_if(launches, is_lasting) : launches.end();
  return lasting != launches.end() ? &*lasting : first_difference();
}

bool RunDiff::compared_nothing() const {
  return passed == (unchecked != 0 ? idle : 0) && undecided == 0 && first_divergence() == nullptr;
}

ExitStatus RunDiff::exit_status(bool allow_skipped) const {
  if (damage) return ExitStatus::error;
  if (first_divergence() != nullptr || count(WorkDiff::Level::different) != 0) return ExitStatus::finding;
  const bool left_out = count(Outcome::skipped) + count(WorkDiff::Level::skipped) + unchecked != 0 || !warnings.empty();
  return compared_nothing() || undecided + count(WorkDiff::Level::undecided) != 0 || lacks_tolerance ||
                 (left_out && !allow_skipped)
             ? ExitStatus::inconclusive
             : ExitStatus::holds;
}

RunDiff compare_runs(const Capture& first, const Capture& second, const DiffOptions& options,
                     const std::function<void()>& progress) {
  RunDiff result;
  result.damage = first.damage() ? first.damage() : second.damage();
  for (const Capture* good : options.noise)
    if (!result.damage) result.damage = good->damage();
  result.warnings = first.omissions();
  std::ranges::move(second.omissions(), std::back_inserter(result.warnings));
  compare_settings(first, second, options.rules, result);
  std::vector<RankProgress> ranks;
  try {
    for (const Process& process : first.processes()) {
      const Process* other = second.find(process.number());
      if (other == nullptr) continue;
      RankProgress& rank = ranks.emplace_back(RankProgress{&process});
      const auto take = [&](LaunchDiff launch) {
        const bool is_first = rank.add(launch);
        add(result, std::move(launch), options.lists_all, is_first);
      };
      WorkNoise work_noise;
      const auto take_other = [&](WorkDiff found) {
        if (!work_noise.explains(found) &&
            result.other_counts.at(static_cast<std::size_t>(found.level))++ < kMostOthers)
          result.others.push_back(std::move(found));
      };
      const auto [ignored, first_lasting] = compare_processes(
          process, *other, options, learn_noise(process, options, work_noise, progress), take, take_other, progress);
      result.ignored += ignored;
      rank.take_lasting(first_lasting);
    }
  } catch (const capture::Damage& damage) {
    if (!result.damage) result.damage = damage.what();
  }
  find_first_rank(ranks, result);
  return result;
}

}  // namespace reprise::diff
