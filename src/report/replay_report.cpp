#include "report/replay_report.hpp"

#include "base/quantity.hpp"
#include "report/common.hpp"

namespace reprise::report {
namespace {

constexpr auto kVerdicts = enum_names(Verdict{});

LaunchId id_of(const diff::ReplayedLaunch& launch) { return {launch.process, launch.number}; }

}  // namespace

void print_replay(const diff::ReplayResult& result) {
  KernelNames names;
  SkippedLaunches skipped;
  for (const diff::ReplayedLaunch& launch : result.launches) {
    if (launch.verdict == Verdict::exact) continue;
    const std::string& name = names.of(launch.symbol).brief;
    if (launch.verdict == Verdict::skipped && launch.differences.empty()) {
      skipped.add(id_of(launch), name, launch.reason);
      continue;
    }
    print_line(fmt::format("{}  {} {}: {}{}", name_of(launch.verdict), to_string(id_of(launch)), name, launch.reason,
                           launch.replays > 1 ? fmt::format(" ({} replays)", launch.replays) : ""));
    if (launch.verdict != Verdict::nondeterministic || launch.beyond_rounding)
      print_differences(launch.differences, "recorded", "replayed");
  }
  skipped.print();
  for (const std::string& doubt : result.doubts) print_line("not compared: " + doubt);

  std::string counts;
  for (std::size_t verdict = 0; verdict < kVerdicts.size(); ++verdict)
    if (const std::uint64_t count = result.count(static_cast<Verdict>(verdict)))
      counts += fmt::format("{} {} {}", counts.empty() ? ":" : ",", count, kVerdicts.at(verdict));
  print_line(counted(result.launches.size(), "launch") + counts);
  if (result.count(Verdict::skipped) == result.launches.size()) print_line("Nothing was compared.");
  if (const auto count = std::ranges::count(result.launches, true, &diff::ReplayedLaunch::from_ptx))
    print_line(
        fmt::format("The GPU is of another architecture, so {} ran code compiled from PTX.", counted(count, "launch")));
  if (!result.gpu.empty()) print_line(fmt::format("This ran the recorded code, not today's build, on {}.", result.gpu));
}

void print_replay_json(const diff::ReplayResult& result) {
  Json summary{{"launches", result.launches.size()}};
  for (std::size_t verdict = 0; verdict < kVerdicts.size(); ++verdict)
    summary[std::string{kVerdicts.at(verdict)}] = result.count(static_cast<Verdict>(verdict));
  LaunchListWriter list{{{"summary", summary},
                         {"code", "recorded"},
                         {"gpu", text_or_null(result.gpu)},
                         {"not_compared", result.doubts},
                         {"error", encode(result.damage)}}};
  KernelNames names;
  for (const diff::ReplayedLaunch& launch : result.launches) {
    Json object = names.identify(id_of(launch), launch.symbol);
    object.update({{"verdict", name_of(launch.verdict)},
                   {"reason", text_or_null(launch.reason)},
                   {"phase", encode(launch.phase)},
                   {"argument", encode(launch.argument)},
                   {"replays", launch.replays},
                   {"beyond_rounding", launch.beyond_rounding},
                   {"from_ptx", launch.from_ptx},
                   {"differences", differences_json(launch.differences)}});
    list.add(object);
  }
}

}  // namespace reprise::report
