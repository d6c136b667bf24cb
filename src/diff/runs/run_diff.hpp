#pragma once

#include "base/byte_set.hpp"
#include "capture/read/origin.hpp"
#include "capture/read/selection.hpp"
#include "diff/runs/blame.hpp"
#include "diff/runs/run_changes.hpp"
#include "diff/timeline/work_diff.hpp"
#include "reprise/launch_id.hpp"
#include "reprise/verdict.hpp"

namespace reprise::diff {

using reprise::Outcome;

// A launch in one run.
struct RunLaunch {
  std::uint64_t number = 0;
  std::uint64_t ordinal = 0;  // among those that its process recorded
  const capture::Kernel* kernel = nullptr;
  const capture::Site* site = nullptr;
};

// It refers to both captures. A launch that was added or removed has only one of `first` and `second`.
struct LaunchDiff {
  std::uint32_t process = 0;
  std::optional<RunLaunch> first{};
  std::optional<RunLaunch> second{};
  bool is_renamed = false;
  bool is_unrecorded = false;  // the run that lacks it may have launched it all the same
  bool is_replaced = false;    // it was removed, and `second` is the launch that writes its result now
  Outcome outcome = Outcome::equal;
  std::string reason{};
  bool is_undecided = false;  // it is skipped although it differs, so --allow-skipped does not pass it
  bool needs_bytes = false;
  bool wrote_nothing = false;
  bool is_ignored = false;             // the rules left nothing of it to compare
  bool is_refactored = false;          // it was judged by what leaves its region
  bool was_given_other_input = false;  // of a collective
  bool may_be_unused = false;          // only the block of that input is known
  bool may_have_other_input = false;
  capture::Origin origin{};
  std::vector<Difference> differences{};
  std::optional<Blame> blame{};
  std::optional<LaunchChanges> changes{};

  // It was discounted as noise by its hashes alone.
  bool is_unchecked() const {
    return outcome == Outcome::nondeterministic && !differences.empty() &&
           std::ranges::none_of(differences, [](const Difference& one) { return one.values.has_value(); });
  }
  const RunLaunch& either() const { return first ? *first : second.value(); }
  LaunchId id() const { return {process, either().number}; }
  const std::string& symbol() const { return either().kernel->symbol; }
};

struct ReadsAndWrites {
  ByteSet reads;
  ByteSet writes;
};
// Of those launches that can be traced, by their numbers.
using ExactAccesses = std::function<std::map<std::uint64_t, ReadsAndWrites>(
    const capture::Process&, const std::vector<std::uint64_t>& launches)>;

struct DiffOptions {
  const capture::Selection& selection;
  const Rules& rules;
  std::vector<const capture::Capture*> noise{};  // more runs as good as the first
  bool lists_all = false;                        // equal launches too, and far more of them
  ExactAccesses exact_accesses{};
};

struct RunDiff {
  std::array<std::uint64_t, 5> counts{};  // by outcome
  std::uint64_t passed = 0;
  std::uint64_t idle = 0;       // of those, the ones that wrote nothing
  std::uint64_t unchecked = 0;  // discounted as noise by their hashes alone
  std::uint64_t causes = 0;
  std::uint64_t added = 0;
  std::uint64_t removed = 0;
  std::uint64_t renamed = 0;
  std::uint64_t ignored = 0;
  std::uint64_t undecided = 0;
  // In order, and always with the first divergence. Past a limit they are only counted, so that memory does not grow.
  std::vector<LaunchDiff> launches;
  std::uint64_t unlisted = 0;
  // The process that diverges first. With collectives, that is the one which had made the fewest of them by then.
  std::uint32_t first_process = 0;
  std::optional<std::uint64_t> first_lasting;  // of that process
  // The first collective that any rank gave other input, in each rank that did.
  struct RankInput {
    std::uint32_t rank;
    LaunchId collective;
    bool may_be_unused;  // it may use only a part of the block that differs
  };
  std::vector<RankInput> first_inputs;
  // Copies, memsets and order. The first few of each level are listed.
  std::array<std::uint64_t, 3> other_counts{};
  std::vector<WorkDiff> others;
  std::vector<std::string> settings;  // what differs in GPU, driver and libraries
  // What else keeps the runs from being called equal, such as a capture that ends early.
  std::vector<std::string> warnings;
  bool lacks_tolerance = false;  // across architectures
  std::optional<std::string> damage;

  std::uint64_t count(Outcome outcome) const { return counts.at(static_cast<std::size_t>(outcome)); }
  std::uint64_t count(WorkDiff::Level level) const { return other_counts.at(static_cast<std::size_t>(level)); }
  std::uint64_t total() const { return counts[0] + counts[1] + counts[2] + counts[3] + counts[4]; }
  bool compared_nothing() const;
  const LaunchDiff* first_difference() const;
  // The first that lasts, or else the first.
  const LaunchDiff* first_divergence() const;
  ExitStatus exit_status(bool allow_skipped) const;
};

// Pairs processes by their numbers. `progress` is called for each launch of the first run, in each comparison with it.
RunDiff compare_runs(const capture::Capture& first, const capture::Capture& second, const DiffOptions& options,
                     const std::function<void()>& progress);

}  // namespace reprise::diff
