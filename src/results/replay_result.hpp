#pragma once

#include "capture/read/origin.hpp"
#include "diff/compare/difference.hpp"
#include "reprise/verdict.hpp"
#include "results/check_result.hpp"
#include "results/replayed_interval.hpp"

namespace reprise::results {

enum class Phase { read, reserve, load, restore, launch, compare };
constexpr std::array<std::string_view, 6> enum_names(Phase /*unused*/) {
  return {"read", "reserve", "load", "restore", "launch", "compare"};
}

// Over all the replays of a launch. The errors are from the recording.
struct Spread {
  std::uint32_t differing = 0;  // replays that were not exact
  std::uint32_t results = 0;    // how many distinct ones they gave
  double max_abs = 0;
  double max_rel = 0;
  std::uint64_t max_ulp = 0;
  REPRISE_FIELDS(differing, results, max_abs, max_rel, max_ulp)
};

// One way to run a launch under `bench`. It has samples only if its result holds.
struct TimedVariant {
  std::string label;
  capture::Dimensions grid{};
  capture::Dimensions block{};
  std::uint32_t shared = 0;
  Verdict verdict = Verdict::skipped;
  std::string reason{};
  std::optional<std::uint32_t> file{};  // which of the new files has its code
  std::vector<double> gpu_us{};
  std::vector<double> host_us{};
  REPRISE_FIELDS(label, grid, block, shared, verdict, reason, file, gpu_us, host_us)
};

struct ReplayedLaunch {
  std::uint32_t process = 0;
  std::uint64_t number = 0;
  std::string symbol;
  Verdict verdict = Verdict::skipped;
  std::string reason{};
  capture::Origin origin{};
  std::optional<Phase> phase{};             // in which an error came
  std::optional<std::uint32_t> argument{};  // that the error is about
  std::uint32_t replays = 0;
  bool beyond_rounding = false;  // of a nondeterministic launch
  bool is_undecided = false;     // it differs, and neither passes nor fails
  Spread spread{};
  std::vector<diff::Difference> differences{};
  std::vector<std::string> rules{};  // that would decide it
  bool from_ptx = false;             // it was recorded on another architecture, and its PTX was compiled for this one
  bool new_code = false;
  bool changed_nothing = false;                 // when it was recorded
  Hash fingerprint{};                           // of what its first replay left that differs from the recording
  std::vector<capture::ChunkResult> results{};  // those chunks themselves, if they were asked for
  std::vector<TimedVariant> variants{};         // the recorded one first
  std::string variant{};                        // the label of the one that all the rest is about
  std::array<std::uint64_t, 2> fault{};  // the driver's error, or the address and size of a write between allocations
  std::optional<ThreadAccess> access{};  // that faults or spins
  std::vector<std::string> access_details{};
  std::optional<std::uint64_t> launches_inside{};  // that a whole graph ran in its first replay
  std::vector<std::uint32_t> written_by_others{};  // in order: allocations whose recorded changes are not the launch's
  REPRISE_FIELDS(process, number, symbol, verdict, reason, origin, phase, argument, replays, beyond_rounding,
                 is_undecided, spread, differences, rules, from_ptx, new_code, changed_nothing, fingerprint, results,
                 variants, variant, fault, launches_inside, written_by_others)

  // Under `bench`, one variant may be skipped while others are compared.
  bool was_compared() const {
    return verdict != Verdict::skipped ||
           std::ranges::count(variants, false, [](const TimedVariant& one) { return one.gpu_us.empty(); }) > 1;
  }
  // New code that does nothing where the old did nothing has not been tested.
  bool tests_new_code() const {
    return new_code && was_compared() &&
           (!changed_nothing || (verdict >= Verdict::mismatch && verdict != Verdict::skipped));
  }
};

// The words that were taken for pointers when an imported launch was moved to other addresses.
struct Relocation {
  std::uint64_t in_arguments = 0;
  std::uint64_t in_memory = 0;
  REPRISE_FIELDS(in_arguments, in_memory)
};

struct ReplayResult {
  std::vector<ReplayedLaunch> launches;
  // A forward replay has intervals, and only the launches that it ran alone or saw fault.
  bool is_forward = false;
  std::vector<ReplayedInterval> intervals;
  bool is_regenerated = false;  // its launches' memory came from a forward replay
  std::string gpu;              // empty when no launch needed one
  bool is_strict = false;
  std::vector<std::string> new_files;
  // Launches that are left out as if they had not been selected.
  std::uint64_t ignored = 0;
  std::map<std::string, std::uint64_t> without_new_code;  // by symbol
  // What keeps the capture from being called a match, apart from its launches.
  std::vector<std::string> warnings;
  std::optional<std::string> damage;
  std::string tool_failure;               // how the tool of --under ended, if with an error
  std::optional<std::uint64_t> accepted;  // mismatches whose results are now the recorded ones
  std::string imported_device;            // that computed the expected values, if the capture was imported
  std::optional<Relocation> relocation;

  std::uint64_t count(Verdict verdict) const;
  std::uint64_t count(ReplayedInterval::Outcome outcome) const {
    return std::ranges::count(intervals, outcome, &ReplayedInterval::outcome);
  }
  bool compared_any() const {
    return std::ranges::any_of(launches, &ReplayedLaunch::was_compared) ||
           std::ranges::any_of(intervals, &ReplayedInterval::was_compared);
  }
  std::uint64_t ran_new_code() const;
  bool fails(const ReplayedLaunch& launch) const;
  ExitStatus exit_status(bool allow_skipped) const;
};

}  // namespace reprise::results
