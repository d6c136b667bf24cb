#include "diff/runs/process_diff.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "diff/refactoring/lasting.hpp"
#include "diff/refactoring/region_verdicts.hpp"
#include "diff/runs/collectives.hpp"
#include "diff/runs/read_blame.hpp"
#include "diff/runs/run_reader.hpp"
#include "diff/runs/unrecorded_effects.hpp"
#include "diff/timeline/data_flow.hpp"

namespace reprise::diff {
namespace {

using capture::Process;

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
    if (!launch->skip_reason.empty())
      conclude(result, Outcome::skipped, fmt::format("in the {} run, {}", run, launch->skip_reason));
  }
  if (result.outcome == Outcome::skipped) return true;
  if (!first.after && !second.after) conclude(result, Outcome::skipped, "it finished in neither run");
  if (first.after.has_value() != second.after.has_value())
    conclude(result, Outcome::different,
             fmt::format("it finished only in the {} run", first.after ? "first" : "second"));
  return !first.after || !second.after;
}

// What a launch's differences may be, other than its result.
struct Doubts {
  bool leftovers = false;
  bool pointers = false;
  bool other_writers = false;
};

void set_blame(LaunchDiff& launch, Blame blame) {
  const LaunchChanges& changes = launch.changes.value();
  const bool has_only_noisy_input = blame.input && blame.input->writer().result == Writer::Result::accepted;
  if ((changes.any() || !changes.structs.empty()) && (blame.is_by_old_contents || has_only_noisy_input))
    blame.role = Role::unclear;
  launch.blame = std::move(blame);
}

bool is_fed_by_host(const Blame& blame) { return blame.input && blame.input->writer().kind == Writer::Kind::copy; }

bool works_in_place(const LaunchBuffers& side) {
  return std::ranges::any_of(side.pointers(), [&](const capture::ArgumentPointer& pointer) {
    const Buffer buffer = side.buffer_of(pointer);
    return buffer.pointer != &pointer && side.is_written(buffer).value_or(true);
  });
}

// Only whole logs have all the copies around their launches.
bool has_whole_log(const Process& process) {
  return has_snapshots(process.info().state) && process.info().on.empty() && !process.info().extracted &&
         process.info().imported.empty();
}

class ProcessDiff {
 public:
  ProcessDiff(const Timelines& runs, const Alignment& alignment, DataFlow& flow, const Rules& rules,
              NoiseProfile& noise, std::function<bool(const Work*)> is_selected, const ExactAccesses& exact_accesses)
      : runs_{runs},
        is_selected_{std::move(is_selected)},
        first_{runs[0]->process},
        second_{runs[1]->process},
        rules_{rules},
        noise_{noise},
        alignment_{alignment},
        flow_{flow},
        first_reader_{first_},
        second_reader_{second_},
        refactorings_{runs, alignment, rules},
        read_blame_{runs, exact_accesses},
        has_other_architectures_{have_other_architectures(first_, second_)} {
    known_.has_several_threads = runs[0]->has_several_threads || runs[1]->has_several_threads;
    known_.has_several_streams = alignment.has_several_lanes() || known_.has_several_threads;
    known_.sequences_differ = alignment.turns_differ();
    known_.is_left_behind = [this](std::uint32_t ours, std::uint32_t theirs) { return is_left_behind(ours, theirs); };
    for (const std::size_t run : {0, 1})
      for (const Work& work : runs.at(run)->work)
        if (work.kernel != nullptr && work.twin != kNone) after_last_pair_.at(run) = work.number + 1;
  }

  // Call it for every step.
  void go_to(Alignment::Step step) {
    step_ = step;
    ours_ = step.first == kNone ? nullptr : &runs_[0]->work[step.first];
    theirs_ = step.second == kNone ? nullptr : &runs_[1]->work[step.second];
    known_.sequences_differ |= ours_ == nullptr || theirs_ == nullptr || ours_->name != theirs_->name;
  }

  const Work* ours() const { return ours_; }
  const Work* theirs() const { return theirs_; }

  LaunchDiff compare() {
    LaunchDiff launch{first_.number()};
    if (ours_ != nullptr) launch.first = {ours_->number, ours_->ordinal, ours_->kernel, ours_->site};
    if (theirs_ != nullptr) launch.second = {theirs_->number, theirs_->ordinal, theirs_->kernel, theirs_->site};
    launch.is_renamed = launch.first && launch.second && ours_->name != theirs_->name;
    has_renamed_ |= launch.is_renamed;
    const auto is_log = [](const Process& process) { return !has_snapshots(process.info().state); };
    if (judge_as_refactored(launch)) return launch;
    if (!launch.first || !launch.second) {
      judge_absence(launch, step_.is_past_end);
    } else if (launch.is_renamed && rules_.ignores(launch.symbol())) {
      conclude(launch, Outcome::skipped,
               fmt::format("the rules ignore it, but not {}, which the second run launched here",
                           short_name(launch.second->kernel->symbol)));
    } else if (!is_log(first_) && !is_log(second_)) {
      const bool had_diverged = has_diverged_;
      compare_results(launch);
      if ((launch.outcome == Outcome::different && !is_collective(launch.symbol())) || launch.is_undecided)
        excuse_within_call(launch, had_diverged);
      // Only now, so that no verdict depends on whether there is a GPU.
      if (auto blame = std::exchange(traced_blame_, {}); blame && launch.blame) set_blame(launch, std::move(*blame));
    } else if (launch.is_renamed && !noise_.explain_absence(launch)) {
      conclude(launch, Outcome::different,
               "the second run launched " + short_name(launch.second->kernel->symbol) + " here");
    } else {
      conclude(launch, Outcome::skipped,
               fmt::format("the {} run was recorded with --state {}", is_log(first_) ? "first" : "second",
                           name_of((is_log(first_) ? first_ : second_).info().state)));
    }
    return launch;
  }

 private:
  // False if the launch is to be judged by itself after all.
  bool judge_as_refactored(LaunchDiff& launch) {
    const Region* changed = ours_ != nullptr ? refactorings_.regions().changed_at(0, step_.first)
                                             : refactorings_.regions().changed_at(1, step_.second);
    if (changed == nullptr) return false;
    const bool is_pair = launch.first && launch.second;
    const bool is_alone = is_pair && is_one_for_one(runs_, *changed);
    if ((is_alone && !launch.is_renamed) || has_same_kernels(runs_, *changed)) return false;
    const RegionResult& result = refactorings_.result_for(*changed);
    // Where only one run goes on, the other has ended early.
    const bool has_both = changed->begin[0] != changed->end[0] && changed->begin[1] != changed->end[1];
    if (!result.is_decided && !result.has_other_layouts && (is_alone || !has_both)) return false;
    if (!result.passes() && noise_.explain_absence(launch)) {
      conclude(launch, Outcome::nondeterministic, "only one run has it, and the good runs differ in such launches");
      return true;
    }
    judge_in_region(runs_, result, step_, reports(result), launch);
    if (launch.outcome == Outcome::different && has_diverged_) launch.reason += ", as earlier ones did";
    if (launch.outcome == Outcome::different &&
        (noise_.has_good_runs() || rules_.policy(launch.symbol(), {}).nondeterministic))
      leave_undecided(launch, launch.reason + ", which may be only noise");
    if (launch.outcome == Outcome::different && has_other_architectures_ && !rules_.has_tolerance())
      leave_undecided(launch, launch.reason + ", but on another architecture");
    has_diverged_ |= launch.outcome == Outcome::different;
    if (result.passes()) flow_.accept(result.compared);
    if (result.passes() && ours_ != nullptr) first_reader_.accept(ours_->number);
    if (result.passes() && theirs_ != nullptr) second_reader_.accept(theirs_->number);
    return true;
  }

  // One launch stands for a region: the last that had the tensor that differs, or else the first that is selected.
  bool reports(const RegionResult& result) {
    const std::size_t run = result.writers[0] != kNone ? 0 : 1;
    const std::uint32_t writer = result.writers.at(run);
    const bool is_it = writer != kNone && is_selected_(&runs_.at(run)->work[writer])
                           ? writer == (run == 0 ? step_.first : step_.second)
                           : result.region.holds(0, step_.first) || result.region.holds(1, step_.second);
    return is_it && !result.differences.empty() && reported_.insert(&result).second;
  }

  void excuse_within_call(LaunchDiff& launch, bool had_diverged) {
    const RegionResult* call = refactorings_.call_around(step_.first);
    if (call == nullptr) return;
    if (!call->passes()) {
      if (!had_diverged && (launch.is_renamed || !launch.blame || launch.blame->role != Role::cause)) {
        leave_undecided(
            launch,
            "it differs, but the runs launch different kernels in its module, so it may be another step in each");
        launch.differences.clear();
        launch.blame.reset();
        launch.changes.reset();
        has_diverged_ = false;
      }
      return;
    }
    has_diverged_ = had_diverged;
    flow_.accept(call->compared);
    conclude(launch, Outcome::close,
             "it differs, but the runs launch different kernels in its module, whose results agree");
    launch.is_undecided = launch.needs_bytes = false;
    launch.is_refactored = true;
    launch.blame.reset();
    for (Difference& difference : launch.differences)
      difference.standing = std::min(difference.standing, Standing::noise);
  }

  bool is_left_behind(std::uint32_t ours, std::uint32_t theirs) const {
    constexpr std::size_t kFarthest = 4096;
    const std::vector<Work>& work = runs_[0]->work;
    for (std::uint32_t next = step_.first + 1; next < std::min(work.size(), step_.first + kFarthest); ++next)
      if (work[next].twin != kNone && runs_[0]->uses(next, ours))
        return !runs_[1]->uses(work[next].twin, theirs) ||
               (runs_[0]->uses(next, theirs) && runs_[1]->uses(work[next].twin, ours) && work[next].kernel != nullptr &&
                work[next].results != runs_[1]->work[work[next].twin].results);
    return false;
  }

  void judge_absence(LaunchDiff& launch, bool is_past_end) {
    const Process& other = launch.first ? second_ : first_;
    const char* other_name = launch.first ? "second" : "first";
    if (const capture::Site* site = (launch.first ? ours_ : theirs_)->site) launch.origin.site = *site;
    if (noise_.explain_absence(launch))
      return conclude(launch, Outcome::nondeterministic,
                      "only one run has it, and the good runs differ in such launches");
    // The two runs may number their launches differently, so each is counted from the last that both have.
    const std::size_t own = launch.first ? 0 : 1;
    if (is_past_end && other.complete() &&
        launch.either().number + after_last_pair_.at(1 - own) >= other.index().seen + after_last_pair_.at(own))
      return conclude(launch, Outcome::different,
                      fmt::format("the {} run ended after {}", other_name, counted(other.index().seen, "launch")));
    launch.is_unrecorded = alignment_.is_by_number() || (is_past_end && !other.complete());
    if (launch.is_unrecorded)
      return conclude(launch, Outcome::skipped, fmt::format("the {} run did not record it", other_name));
    conclude(launch, Outcome::skipped,
             launch.first ? "removed: only the first run has it" : "added: only the second run has it");
  }

  void compare_collectives(LaunchDiff& launch) {
    using enum Comparison;
    auto [input, delivered, may_be_unused] =
        collectives_[0].compare(launch.first.value().number, collectives_[1], launch.second.value().number);
    launch.may_have_other_input = input == unknown && (has_diverged_ || delivered == different);
    if (delivered == different && may_be_unused && !has_diverged_) delivered = unknown;
    launch.was_given_other_input = input == different && (has_diverged_ || delivered == different);
    launch.may_be_unused = may_be_unused;
    if (delivered == equal) return;
    if (delivered == unknown)
      return conclude(launch, Outcome::skipped,
                      "it is a collective, and no later snapshot shows just what it delivered");
    // The launches that use it are judged by their values.
    if (rules_.has_tolerance() || noise_.has_good_runs() || has_other_architectures_ ||
        rules_.policy(launch.symbol(), {}).nondeterministic)
      return conclude(launch, Outcome::skipped,
                      "it is a collective that delivered other bytes, which may be within the tolerance or the noise");
    conclude(launch, Outcome::different,
             fmt::format("it is a collective that delivered other values{}",
                         input == equal       ? ", although this rank's input was equal"
                         : input == different ? ", and this rank's input differed"
                                              : ""));
    has_diverged_ = true;
  }

  void compare_results(LaunchDiff& launch) {
    RunReader::Place& ours = first_reader_.at(launch.first->number);
    RunReader::Place& theirs = second_reader_.at(launch.second->number);
    launch.origin = origin_of(first_, ours.cursor.launch());
    if (collectives_[0].has(launch.first->number) && collectives_[1].has(launch.second->number))
      return compare_collectives(launch);
    if (lacks_results(ours.cursor.launch(), theirs.cursor.launch(), launch)) return;
    if (first_.index().has_parts != second_.index().has_parts &&
        (first_.info().state != capture::StateLevel::full || second_.info().state != capture::StateLevel::full))
      return leave_undecided(launch,
                             "one run has hashes of tensors, and the other of whole allocations; record either side "
                             "again, with the same reprise and options as the other");
    const LaunchBuffers our_buffers{ours.cursor, rules_};
    const LaunchBuffers their_buffers{theirs.cursor, rules_};
    const LaunchPair pair{our_buffers, their_buffers, known_};
    OutputComparison outputs = compare_outputs(pair);
    flow_.add(step_, pair, outputs);
    Doubts doubts{.leftovers = outputs.may_be_leftovers};
    if (!outputs.differences.empty()) {
      launch.changes = change_finder_.find(pair);
      doubts.other_writers = may_be_written_by_others(pair, runs_, outputs, *launch.changes);
      // New code may have found another way to that memory, so alone such a difference leaves it undecided.
      const auto is_others = [&](const Difference& one) { return is_only_read(pair, one); };
      if (doubts.other_writers && (launch.changes->none() || !std::ranges::all_of(outputs.differences, is_others)))
        std::erase_if(outputs.differences, is_others);
    }
    launch.differences = std::move(outputs.differences);
    if (launch.differences.empty()) {
      launch.changes.reset();
    } else {
      set_blame(launch, find_blame(pair, launch.differences, ours.writers, theirs.writers));
      doubts.pointers = launch.blame->role != Role::effect && may_be_only_pointers(pair, launch.differences);
      judge_differences(pair, launch, doubts);
      if (launch.outcome == Outcome::different)
        traced_blame_ = read_blame_.find(step_.first, pair, ours.writers, theirs.writers);
    }
    if (launch.outcome != Outcome::different && !outputs.finding.empty())
      conclude(launch, Outcome::different, outputs.finding);
    if (launch.outcome < Outcome::different && !outputs.problem.empty()) {
      conclude(launch, Outcome::skipped, outputs.problem);
      launch.needs_bytes = outputs.needs_bytes;
    }
    const bool is_equal = launch.outcome == Outcome::equal;
    if (launch.outcome < Outcome::different)
      if (std::string why = why_unchecked(pair, ours, theirs); !why.empty()) conclude(launch, Outcome::skipped, why);
    has_diverged_ |= launch.outcome == Outcome::different;
    launch.wrote_nothing = ours.cursor.after().chunks.empty();
    launch.is_ignored =
        launch.outcome <= Outcome::close && rules_.ignores_anything() && our_buffers.wrote_only_ignored();
    // A table of pointers that differs must not make effects of the launches that read it.
    ours.result = theirs.result = is_equal || doubts.pointers           ? Writer::Result::equal
                                  : launch.outcome < Outcome::different ? Writer::Result::accepted
                                                                        : Writer::Result::different;
  }

  // The same code on the same arguments and memory does the same, even where the capture does not show it.
  std::string why_unchecked(const LaunchPair& pair, const RunReader::Place& ours, const RunReader::Place& theirs) {
    if (ours_->is_dependent || theirs_->is_dependent || theirs_->has_dependent)
      if (std::string why = untested_overlap(*ours_, *theirs_, change_finder_.code(pair)); !why.empty()) return why;
    if (may_have_repeated_itself(pair, ours, theirs))
      return "memory that it was given differs since before the recording, and it may have written the same there "
             "again";
    const std::string where = unrecorded_output(pair);
    if (where.empty()) return {};
    const LaunchChanges changes = change_finder_.find(pair);
    if (changes.none() && changes.structs.empty() && !find_blame(pair, {}, ours.writers, theirs.writers).input)
      return {};
    return "its code, arguments or inputs differ, and " + where;
  }

  // After a warm-up on the same inputs, a launch changes nothing, and its result is what lay there already.
  bool may_have_repeated_itself(const LaunchPair& pair, const RunReader::Place& ours, const RunReader::Place& theirs) {
    const bool changed_nothing = ours.cursor.after().chunks.empty() && theirs.cursor.after().chunks.empty();
    if (ours_->number == ours_->ordinal || (!changed_nothing && change_finder_.code(pair) != true)) return false;
    const Blame blame = find_blame(pair, {}, ours.writers, theirs.writers);
    return blame.role == Role::effect && blame.input && blame.input->writer().kind > Writer::Kind::copy;
  }

  // Why two runs of a correct program may differ here, or nothing.
  std::string_view why_by_chance(const LaunchPair& pair, const LaunchDiff& launch, Doubts doubts) const {
    const Blame& blame = launch.blame.value();
    const LaunchChanges& changes = launch.changes.value();
    const auto is_in_shared = [](const Difference& one) {
      return is_shared(one.kind) || one.standing <= Standing::noise;
    };
    const bool is_same_launch = changes.none() && blame.role == Role::cause;
    if (std::ranges::all_of(launch.differences, is_in_shared) ? doubts.other_writers || is_same_launch
                                                              : doubts.other_writers && changes.none())
      return "it differs, but the host or another process may have written there while it ran";
    if (doubts.pointers)
      return pair.has_bytes() ? "it stores other addresses, which may be those of the host or of the device heap"
                              : "its hashes differ, but so do the runs' addresses, and its chunks may hold pointers";
    if (has_diverged_) return {};
    if (doubts.leftovers)
      return "its hashes differ, but did before it ran, so that may be only memory that it never wrote";
    if (alignment_.is_by_number() && has_renamed_)
      return "it differs, but the runs were lined up by number, and have other kernels at the same numbers";
    if (!known_.has_several_threads || (is_same_launch && changes.structs.empty()) ||
        (changes.code == true && !launch.is_renamed))
      return {};
    if (alignment_.is_ambiguous(*ours_, *theirs_))
      return "it differs, but several threads launch it, and which of their launches stands for which is not known";
    const bool may_inherit =
        changes.structs.empty() || blame.role == Role::effect || (!is_same_launch && works_in_place(pair.first));
    if (alignment_.turns_differ() && changes.none() && may_inherit && !is_fed_by_host(blame))
      return "it differs, but threads took turns in another order, and may share its memory";
    return {};
  }

  void judge_differences(const LaunchPair& pair, LaunchDiff& launch, Doubts doubts) const {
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
    } else if (const std::string_view why = why_by_chance(pair, launch, doubts); !why.empty()) {
      leave_undecided(launch, std::string{why});
    } else {
      const std::string what = pair.has_bytes() ? "it wrote other values" : "the hashes of what it wrote differ";
      conclude(launch, Outcome::different,
               launch.is_renamed ? fmt::format("the second run launched {} here, and {}",
                                               short_name(launch.second->kernel->symbol), what)
                                 : what);
    }
  }

  const Timelines& runs_;
  std::function<bool(const Work*)> is_selected_;
  const Process& first_;
  const Process& second_;
  const Rules& rules_;
  NoiseProfile& noise_;
  const Alignment& alignment_;
  DataFlow& flow_;
  Alignment::Step step_;
  const Work* ours_ = nullptr;
  const Work* theirs_ = nullptr;
  std::array<std::uint64_t, 2> after_last_pair_{};  // launch numbers
  RunReader first_reader_;
  RunReader second_reader_;
  std::array<Collectives, 2> collectives_{Collectives{first_}, Collectives{second_}};
  Correspondence known_;
  ChangeFinder change_finder_;
  Refactorings refactorings_;
  ReadBlame read_blame_;
  std::optional<Blame> traced_blame_;
  std::set<const RegionResult*> reported_;
  bool has_other_architectures_;
  bool has_diverged_ = false;
  bool has_renamed_ = false;
};

}  // namespace

ProcessSummary compare_processes(const Process& first, const Process& second, const DiffOptions& options,
                                 NoiseProfile noise, const std::function<void(LaunchDiff)>& take,
                                 const WorkDiffs& take_other, const std::function<void()>& progress) {
  std::array<std::optional<Timeline>, 2> timelines;
  parallel_for(2, [&](std::size_t run) { timelines.at(run).emplace(run == 0 ? first : second); });
  const Timelines runs{&timelines[0].value(), &timelines[1].value()};
  const Alignment alignment{*runs[0], *runs[1]};
  const auto is_selected = [&](const Work* work) {
    return work != nullptr && work->kernel != nullptr && options.selection.matches(work->kernel->symbol, work->site);
  };
  const auto is_ignored = [&](const Work* work) {
    return work == nullptr || options.rules.ignores(work->kernel->symbol);
  };
  const bool has_logs = has_whole_log(first) && has_whole_log(second) && !alignment.is_by_number();
  const bool selects_all = std::ranges::all_of(
      runs[0]->work, [&](const Work& work) { return work.kernel == nullptr || is_selected(&work); });
  // Whoever selects kernels asks about those alone. A module or a line has copies too.
  const WorkDiffs take_copy = [&](WorkDiff found) {
    const capture::Site* site =
        found.subject == kNone ? nullptr : runs[0]->transfer_of(runs[0]->work[found.subject]).site;
    if (selects_all || (site != nullptr && options.selection.matches({}, site))) take_other(std::move(found));
  };
  if (has_logs) {
    pair_transfers(runs, alignment, take_copy);
  } else {
    for (Timeline* run : runs)
      for (Transfer& transfer : run->transfers) transfer.is_compared = false;
  }

  std::uint64_t ignored = 0;
  LastingDifferences lasting{*runs[0]};
  DataFlow flow{runs, selects_all};
  ProcessDiff diff{runs, alignment, flow, options.rules, noise, is_selected, options.exact_accesses};
  for (const Alignment::Step& step : alignment.steps()) {
    diff.go_to(step);
    if (diff.ours() != nullptr) progress();
    if (!is_selected(diff.ours()) && !is_selected(diff.theirs())) continue;
    LaunchDiff launch =
        is_ignored(diff.ours()) && is_ignored(diff.theirs()) ? LaunchDiff{.is_ignored = true} : diff.compare();
    ignored += launch.is_ignored;
    if (!launch.is_ignored) lasting.add(step.first, launch);
    if (!launch.is_ignored) take(std::move(launch));
  }
  flow.finish(take_other);
  const auto counts = [&](const Work& work) {
    return work.kernel == nullptr ? selects_all : is_selected(&work) && !is_ignored(&work);
  };
  if (has_logs) compare_order(runs, counts, take_other);
  return {ignored, lasting.first()};
}

}  // namespace reprise::diff
