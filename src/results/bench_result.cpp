#include "results/bench_result.hpp"

namespace reprise::results {

std::optional<numeric::Sampled> ratio_of(const std::vector<TimedVariant>& variants, std::size_t variant) {
  if (variant == 0 || variants[0].gpu_us.empty() || variants[variant].gpu_us.empty()) return std::nullopt;
  return numeric::summarise_ratios(variants[0].gpu_us, variants[variant].gpu_us);
}

void doubt_idle_files(ReplayResult& result) {
  std::vector<bool> is_used(result.new_files.size());
  for (const ReplayedLaunch& launch : result.launches)
    for (const TimedVariant& variant : launch.variants)
      if (variant.file) is_used.at(*variant.file) = true;
  if (std::ranges::count(is_used, true) == 0) return;  // then no launch ran new code, which is reported
  for (std::size_t index = 0; const std::string& file : std::exchange(result.new_files, {}))
    is_used[index++] ? result.new_files.push_back(file)
                     : result.warnings.push_back(file + " has none of the selected kernels");
}

std::vector<KernelTime> rank_kernels(const ReplayResult& result) {
  std::vector<KernelTime> kernels;
  std::unordered_map<std::string_view, std::size_t> places;
  for (const ReplayedLaunch& launch : result.launches) {
    if (launch.variants.empty() || launch.variants[0].gpu_us.empty()) continue;
    const auto [place, is_new] = places.try_emplace(launch.symbol, kernels.size());
    if (is_new) kernels.push_back({launch.symbol});
    ++kernels[place->second].launches;
    kernels[place->second].gpu_us += numeric::summarise(launch.variants[0].gpu_us).median;
  }
  std::ranges::sort(kernels, [](const KernelTime& one, const KernelTime& other) {
    return std::tie(other.gpu_us, one.symbol) < std::tie(one.gpu_us, other.symbol);
  });
  return kernels;
}

SpeedGate gate_speed(const ReplayResult& result, double limit) {
  SpeedGate gate{limit};
  for (const ReplayedLaunch& launch : result.launches) {
    for (std::size_t variant = 1; variant < launch.variants.size(); ++variant) {
      const auto ratio = ratio_of(launch.variants, variant);
      if (!ratio) continue;  // the launch's own verdict says why
      const std::optional<bool> is_slower = is_slower_by(*ratio, limit);
      ++(!is_slower ? gate.undecided : *is_slower ? gate.slower : gate.within);
    }
  }
  return gate;
}

ExitStatus bench_status(const ReplayResult& result, const std::optional<SpeedGate>& gate, bool allow_skipped) {
  const ExitStatus checks = result.exit_status(allow_skipped);
  if (!gate || checks == ExitStatus::error || checks == ExitStatus::finding) return checks;
  if (gate->slower != 0) return ExitStatus::finding;
  return gate->undecided != 0 || gate->within == 0 ? ExitStatus::inconclusive : checks;
}

}  // namespace reprise::results
