#include "diff/process_diff.hpp"

#include <list>

#include "base/quantity.hpp"
#include "diff/alignment.hpp"
#include "diff/launch_diff.hpp"

namespace reprise::diff {
namespace {

using capture::Process;
using Result = Author::Result;

// Stands on any launch of a process that it is asked for. Going back takes another cursor, so when streams take turns
// in another order it comes to have about one for each.
class Reader {
 public:
  struct Place {
    Place(const Process& process, std::uint64_t from) : cursor{process, from}, authors{from != 0} {}
    capture::Cursor cursor;
    Authors authors;
    std::optional<Result> result;  // of the launch that it stands on
  };

  explicit Reader(const Process& process) : process_{process} {}

  Place& at(std::uint64_t number) {
    constexpr std::size_t kMostPlaces = 32;
    const auto reached = [](const Place& place) { return place.cursor.launch().number; };
    auto best = places_.end();
    for (auto place = places_.begin(); place != places_.end(); ++place)
      if (reached(*place) < number && (best == places_.end() || reached(*place) > reached(*best))) best = place;
    if (best == places_.end()) {
      if (places_.size() == kMostPlaces) places_.pop_back();
      best = places_.emplace(places_.begin(), process_, places_.empty() ? 0 : number);
    }
    places_.splice(places_.begin(), places_, best);
    Place& place = *best;
    do {
      // A launch that this cursor did not compare may have made any difference.
      if (!place.cursor.after().chunks.empty())
        place.authors.add_launch(place.cursor, place.result.value_or(Result::different));
      place.result.reset();
      if (!place.cursor.next())
        fail<capture::Damage>("{} lacks launch {}; record the capture again", process_.files().journal().string(),
                              number);
      place.authors.add_before(place.cursor);
    } while (reached(place) < number);
    return place;
  }

 private:
  const Process& process_;
  std::list<Place> places_;  // the last used first
};

void conclude(LaunchDiff& launch, Outcome outcome, std::string reason) {
  launch.outcome = outcome;
  launch.reason = std::move(reason);
}

void leave_undecided(LaunchDiff& launch, std::string reason) {
  conclude(launch, Outcome::skipped, std::move(reason));
  launch.is_undecided = true;
}

// Concludes, if either run has no result to compare.
bool lacks_results(const capture::Launch& first, const capture::Launch& second, LaunchDiff& result) {
  for (const capture::Launch* launch : {&second, &first}) {
    const char* run = launch == &first ? "first" : "second";
    if (!launch->before)
      conclude(result, Outcome::skipped, fmt::format("the {} run was recorded with --state none", run));
    if (!launch->gap.empty()) conclude(result, Outcome::skipped, fmt::format("in the {} run, {}", run, launch->gap));
  }
  if (result.outcome == Outcome::skipped) return true;
  if (!first.after && !second.after) conclude(result, Outcome::skipped, "it finished in neither run");
  if (first.after.has_value() != second.after.has_value())
    conclude(result, Outcome::different,
             fmt::format("it finished only in the {} run", first.after ? "first" : "second"));
  return !first.after || !second.after;
}

class ProcessDiff {
 public:
  ProcessDiff(const Process& first, const Process& second, const Rules& rules, NoiseProfile& noise)
      : first_{first},
        second_{second},
        rules_{rules},
        noise_{noise},
        alignment_{first, second},
        first_reader_{first},
        second_reader_{second},
        has_other_architectures_{have_other_architectures(first, second)} {
    known_.has_several_streams = alignment_.has_several_streams();
  }

  std::optional<Alignment::Step> next() {
    auto step = alignment_.next();
    known_.sequences_differ |= step && (!step->first || !step->second || step->first->name != step->second->name);
    return step;
  }

  LaunchDiff compare(const Alignment::Step& step) {
    LaunchDiff launch{first_.number()};
    if (step.first) launch.first = {step.first->number, step.first->ordinal, step.first->kernel};
    if (step.second) launch.second = {step.second->number, step.second->ordinal, step.second->kernel};
    launch.is_renamed = step.first && step.second && step.first->name != step.second->name;
    const auto is_log = [](const Process& process) { return process.info().state == capture::StateLevel::none; };
    if (!step.first || !step.second) {
      judge_absence(launch, step.is_past_end);
    } else if (launch.is_renamed && rules_.ignores(launch.symbol())) {
      conclude(launch, Outcome::skipped,
               fmt::format("the rules ignore it, but not {}, which the second run launched here",
                           short_name(launch.second->kernel->symbol)));
    } else if (!is_log(first_) && !is_log(second_)) {
      compare_results(launch);
    } else if (launch.is_renamed && !noise_.explain_absence(launch)) {
      conclude(launch, Outcome::different,
               "the second run launched " + short_name(launch.second->kernel->symbol) + " here");
    } else {
      conclude(launch, Outcome::skipped,
               is_log(first_) ? "the first run was recorded with --state none"
                              : "the second run was recorded with --state none");
    }
    return launch;
  }

 private:
  void judge_absence(LaunchDiff& launch, bool is_past_end) {
    const Process& other = launch.first ? second_ : first_;
    const char* other_name = launch.first ? "second" : "first";
    if (noise_.explain_absence(launch))
      return conclude(launch, Outcome::nondeterministic,
                      "only one run has it, and the good runs differ in such launches");
    if (is_past_end && other.complete() && launch.either().number >= other.index().seen)
      return conclude(launch, Outcome::different,
                      fmt::format("the {} run ended after {}", other_name, counted(other.index().seen, "launch")));
    if (alignment_.is_by_number() || (is_past_end && !other.complete()))
      return conclude(launch, Outcome::skipped, fmt::format("the {} run did not record it", other_name));
    conclude(launch, Outcome::skipped,
             launch.first ? "removed: only the first run has it" : "added: only the second run has it");
  }

  void compare_results(LaunchDiff& launch) {
    Reader::Place& ours = first_reader_.at(launch.first->number);
    Reader::Place& theirs = second_reader_.at(launch.second->number);
    launch.ranges = ours.cursor.launch().ranges;
    if (lacks_results(ours.cursor.launch(), theirs.cursor.launch(), launch)) return;
    const LaunchBuffers our_buffers{ours.cursor, rules_};
    const LaunchBuffers their_buffers{theirs.cursor, rules_};
    const LaunchPair pair{our_buffers, their_buffers, known_};
    OutputComparison outputs = compare_outputs(pair);
    launch.differences = std::move(outputs.differences);
    bool may_be_pointers = false;
    if (!launch.differences.empty()) {
      launch.blame = find_blame(pair, launch.differences, ours.authors, theirs.authors);
      launch.changes = change_finder_.find(pair);
      if (launch.changes->any() && launch.blame->is_by_old_contents) launch.blame->role = Role::unclear;
      may_be_pointers = launch.blame->role != Role::effect && may_be_only_pointers(pair, launch.differences);
      judge_differences(pair, launch, may_be_pointers);
    }
    if (launch.outcome != Outcome::different && !outputs.finding.empty())
      conclude(launch, Outcome::different, outputs.finding);
    if (launch.outcome < Outcome::different && !outputs.problem.empty()) {
      conclude(launch, Outcome::skipped, outputs.problem);
      launch.needs_bytes = outputs.needs_bytes;
    }
    has_diverged_ |= launch.outcome == Outcome::different;
    launch.wrote_nothing = ours.cursor.after().chunks.empty();
    launch.is_ignored =
        launch.outcome <= Outcome::close && rules_.ignores_anything() && our_buffers.wrote_only_ignored();
    // A table of pointers that differs must not make effects of the launches that read it.
    ours.result = theirs.result = launch.outcome == Outcome::equal || may_be_pointers ? Result::equal
                                  : launch.outcome < Outcome::different               ? Result::accepted
                                                                                      : Result::different;
  }

  void judge_differences(const LaunchPair& pair, LaunchDiff& launch, bool may_be_pointers) const {
    const auto has_new_nan = [](const Difference& one) {
      return one.values && one.values->new_nan + one.values->new_inf != 0;
    };
    for (Difference& difference : launch.differences)
      if (difference.standing > Standing::noise && !has_new_nan(difference) &&
          rules_.policy(launch.symbol(), difference.argument).nondeterministic)
        difference.standing = Standing::noise;
    noise_.discount(launch);
    std::ranges::stable_sort(launch.differences, std::greater{}, &Difference::standing);
    const Difference& worst = launch.differences.front();
    launch.needs_bytes = worst.standing > Standing::noise && !pair.has_bytes();
    const bool has_tolerance = rules_.policy(launch.symbol(), worst.argument).tolerance.has_value();
    if (worst.standing == Standing::ignored) {
      conclude(launch, Outcome::close, "it differs only in buffers that the rules ignore");
    } else if (worst.standing == Standing::close) {
      conclude(launch, Outcome::close, "what it wrote is within the tolerance");
    } else if (worst.standing == Standing::noise) {
      conclude(launch, Outcome::nondeterministic,
               pair.has_bytes() ? "it differs no more than good runs do, or than the rules accept"
                                : "its hashes may differ, by the good runs or the rules, so it was not checked");
    } else if (pair.first.cursor().launch().overlapped || pair.second.cursor().launch().overlapped) {
      conclude(launch, Outcome::skipped, fmt::format("memory differs after it, but {}", capture::kOverlapped));
    } else if (worst.standing == Standing::undecided) {
      leave_undecided(launch, pair.has_bytes()
                                  ? std::string{kTypeInDoubt}
                                  : "its hashes differ, and they cannot tell whether that is within the tolerance");
    } else if (has_other_architectures_ && !has_tolerance) {
      leave_undecided(launch, "it differs, but on another architecture, whose code may round otherwise");
    } else if (!pair.has_bytes() && !has_diverged_ && launch.blame->is_by_old_contents && !launch.changes->any() &&
               launch.changes->code.has_value()) {
      leave_undecided(launch,
                      "its hashes differ, but did before it ran, so that may be only padding that it never wrote");
    } else if (may_be_pointers) {
      leave_undecided(launch, "its hashes differ, but so do the runs' addresses, and its chunks may hold pointers");
    } else {
      const std::string what = pair.has_bytes() ? "it wrote other values" : "the hashes of what it wrote differ";
      conclude(launch, Outcome::different,
               launch.is_renamed ? fmt::format("the second run launched {} here, and {}",
                                               short_name(launch.second->kernel->symbol), what)
                                 : what);
    }
  }

  const Process& first_;
  const Process& second_;
  const Rules& rules_;
  NoiseProfile& noise_;
  Alignment alignment_;
  Reader first_reader_;
  Reader second_reader_;
  Correspondence known_;
  ChangeFinder change_finder_;
  bool has_other_architectures_;
  bool has_diverged_ = false;
};

}  // namespace

std::uint64_t compare_processes(const Process& first, const Process& second, const DiffOptions& options,
                                NoiseProfile noise, const std::function<void(LaunchDiff)>& take,
                                const std::function<void()>& progress) {
  std::uint64_t ignored = 0;
  const auto is_selected = [&](const std::optional<Entry>& entry) {
    return entry && options.selection.matches_kernel(entry->kernel->symbol);
  };
  const auto is_ignored = [&](const std::optional<Entry>& entry) {
    return !entry || options.rules.ignores(entry->kernel->symbol);
  };
  for (ProcessDiff diff{first, second, options.rules, noise}; const auto step = diff.next();) {
    if (step->first) progress();
    if (!is_selected(step->first) && !is_selected(step->second)) continue;
    LaunchDiff launch =
        is_ignored(step->first) && is_ignored(step->second) ? LaunchDiff{.is_ignored = true} : diff.compare(*step);
    ignored += launch.is_ignored;
    if (!launch.is_ignored) take(std::move(launch));
  }
  return ignored;
}

}  // namespace reprise::diff
