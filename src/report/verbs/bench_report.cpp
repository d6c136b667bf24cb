#include "report/verbs/bench_report.hpp"

#include "base/quantity.hpp"
#include "report/text.hpp"
#include "report/verbs/replay_report.hpp"

namespace reprise::report {
namespace {

using numeric::Sampled;
using numeric::summarise;
using results::ReplayedLaunch;
using results::TimedVariant;

constexpr std::array<std::string_view, 4> kSpeeds{"same", "faster", "slower", "unknown"};

std::string time_text(double microseconds) {
  return microseconds < 1e4 ? fmt::format("{:.2f} us", microseconds) : fmt::format("{:.2f} ms", microseconds / 1e3);
}

std::string sampled_text(const std::vector<double>& samples) {
  const Sampled time = summarise(samples);
  return fmt::format("{:>10} {:>6}", time_text(time.median), fmt::format("{:.1f}%", 100 * time.spread()));
}

std::string ratio_text(const Sampled& ratio) {
  if (!ratio.confidence) return fmt::format("{:.3f} x, from too few samples to be sure", ratio.median);
  const numeric::Speed speed = speed_of(ratio);
  return fmt::format("{:.3f} x ({:.3f} to {:.3f}), {}", ratio.median, ratio.confidence->low, ratio.confidence->high,
                     speed == numeric::Speed::same ? "no difference" : kSpeeds.at(static_cast<std::size_t>(speed)));
}

void print_variants(const ReplayedLaunch& launch, const std::string& name) {
  print_line(fmt::format("{} {}", to_string({launch.process, launch.number}), name));
  for (std::size_t index = 0; index < launch.variants.size(); ++index) {
    const TimedVariant& variant = launch.variants[index];
    if (variant.gpu_us.empty()) {
      const bool holds = variant.verdict <= Verdict::nondeterministic;
      print_line(fmt::format("{:>44}  {}{}", "not timed", variant.label,
                             holds ? "" : fmt::format(": {}: {}", name_of(variant.verdict), variant.reason)));
      continue;
    }
    const auto ratio = results::ratio_of(launch.variants, index);
    print_line(fmt::format("{} {} {:>8}  {}{}{}", sampled_text(variant.gpu_us), sampled_text(variant.host_us),
                           variant.gpu_us.size(), variant.label,
                           variant.verdict == Verdict::exact ? "" : fmt::format(" ({})", name_of(variant.verdict)),
                           ratio ? ": " + ratio_text(*ratio) : ""));
  }
}

bool is_timed(const ReplayedLaunch& launch) {
  return std::ranges::any_of(launch.variants, [](const TimedVariant& variant) { return !variant.gpu_us.empty(); });
}

void print_launches(const results::ReplayResult& result, KernelNames& names) {
  // Of many launches that have nothing to be compared with, the ranking says enough.
  constexpr std::size_t kMostListed = 20;
  bool has_heading = false;
  for (const ReplayedLaunch& launch : result.launches) {
    if (!is_timed(launch) || (launch.variants.size() == 1 && result.launches.size() > kMostListed)) continue;
    if (!std::exchange(has_heading, true)) print_line("  GPU TIME SPREAD  WITH HOST SPREAD  SAMPLES  VARIANT");
    print_variants(launch, names.of(launch.symbol).brief);
  }
  if (has_heading) print_line("");
}

double total_of(const std::vector<results::KernelTime>& kernels) {
  double total = 0;
  for (const results::KernelTime& kernel : kernels) total += kernel.gpu_us;
  return total;
}

void print_ranking(const std::vector<results::KernelTime>& kernels, KernelNames& names) {
  print_line("     TOTAL  SHARE LAUNCHES       EACH  KERNEL");
  const double total = total_of(kernels);
  for (const auto& [symbol, launches, time] : kernels)
    print_line(fmt::format("{:>10} {:>5.1f}% {:>8} {:>10}  {}", time_text(time), 100 * time / total, launches,
                           time_text(time / static_cast<double>(launches)), names.of(symbol).brief));
  print_line("");
}

std::string gate_text(const results::SpeedGate& gate) {
  std::string text = fmt::format("Against a limit of {:g}% slower: {} within it, and {} beyond.", 100 * gate.limit,
                                 counted(gate.within, "variant"), gate.slower);
  if (gate.undecided != 0)
    text += fmt::format(" {} too close to tell; take more samples, with --budget or --repeat.", gate.undecided);
  return text;
}

Json interval_json(const std::optional<numeric::Interval>& interval) {
  return interval ? Json::array({interval->low, interval->high}) : Json{};
}

Json times_json(const std::vector<double>& samples) {
  if (samples.empty()) return {};
  const Sampled time = summarise(samples);
  return {{"median", time.median},
          {"spread", time.spread()},
          {"min", time.min},
          {"max", time.max},
          {"confidence", interval_json(time.confidence)},
          {"samples", samples}};
}

Json variant_json(const ReplayedLaunch& launch, std::size_t index) {
  const TimedVariant& variant = launch.variants[index];
  const auto ratio = results::ratio_of(launch.variants, index);
  return {{"label", variant.label},
          {"grid", variant.grid},
          {"block", variant.block},
          {"shared", variant.shared},
          {"verdict", name_of(variant.verdict)},
          {"reason", text_or_null(variant.reason)},
          {"gpu_us", times_json(variant.gpu_us)},
          {"host_us", times_json(variant.host_us)},
          {"ratio", ratio ? Json{{"median", ratio->median},
                                 {"confidence", interval_json(ratio->confidence)},
                                 {"speed", kSpeeds.at(static_cast<std::size_t>(speed_of(*ratio)))}}
                          : Json{}}};
}

}  // namespace

void print_bench(const BenchReport& bench) {
  const results::ReplayResult& result = bench.result;
  KernelNames names;
  print_launches(result, names);
  const std::vector<results::KernelTime> kernels = results::rank_kernels(result);
  const auto timed = std::ranges::count_if(result.launches, is_timed);
  if (timed > 1 && !kernels.empty()) print_ranking(kernels, names);
  print_findings(result, Verdict::mismatch);
  print_line(fmt::format("Timed {} of {}{}, with a {} L2 cache.", timed, counted(result.launches.size(), "launch"),
                         result.gpu.empty() ? "" : " on " + result.gpu, bench.is_cold ? "cold" : "warm"));
  if (bench.gate) print_line(gate_text(*bench.gate));
  for (const std::string& note : replay_caveats(result)) print_line(note);
}

void print_bench_json(const BenchReport& bench, const Json& more) {
  const results::ReplayResult& result = bench.result;
  const std::vector<results::KernelTime> kernels = results::rank_kernels(result);
  KernelNames names;
  Json ranking = Json::array();
  for (const auto& [symbol, launches, time] : kernels)
    ranking.push_back({{"kernel", names.of(symbol).full},
                       {"short_name", names.of(symbol).brief},
                       {"launches", launches},
                       {"gpu_us", time}});
  Json head = replay_json_head(result);
  head["summary"].update({{"timed", std::ranges::count_if(result.launches, is_timed)}, {"gpu_us", total_of(kernels)}});
  head.update({{"cache", bench.is_cold ? "cold" : "warm"}, {"gate", encode(bench.gate)}, {"kernels", ranking}});
  head.update(more);
  LaunchListWriter list{head};
  for (const ReplayedLaunch& launch : result.launches) {
    Json object = replayed_launch_json(names, launch);
    object["variant"] = text_or_null(launch.variant);
    object["variants"] = Json::array();
    for (std::size_t index = 0; index < launch.variants.size(); ++index)
      object["variants"].push_back(variant_json(launch, index));
    list.add(object);
  }
}

}  // namespace reprise::report
