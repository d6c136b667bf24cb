#pragma once

// What the timings of a replay come to.

#include "numeric/timing.hpp"
#include "results/replay_result.hpp"

namespace reprise::results {

// Of that variant's GPU time to the first's. Nothing for the first itself, or unless both were timed.
std::optional<numeric::Sampled> ratio_of(const std::vector<TimedVariant>& variants, std::size_t variant);

// A file is a variant, so one that has none of the selected kernels is a doubt, and no longer listed as having run.
void doubt_idle_files(ReplayResult& result);

// The launches of one kernel, as they were recorded.
struct KernelTime {
  std::string symbol;
  std::uint64_t launches = 0;
  double gpu_us = 0;  // the sum of their medians
};
// The longest first.
std::vector<KernelTime> rank_kernels(const ReplayResult& result);

// How the variants fare under --fail-if-slower.
struct SpeedGate {
  double limit = 0;
  std::uint64_t within = 0;
  std::uint64_t slower = 0;
  std::uint64_t undecided = 0;
  REPRISE_FIELDS(limit, within, slower, undecided)
};
SpeedGate gate_speed(const ReplayResult& result, double limit);

ExitStatus bench_status(const ReplayResult& result, const std::optional<SpeedGate>& gate, bool allow_skipped);

}  // namespace reprise::results
