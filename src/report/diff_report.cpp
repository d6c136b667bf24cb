#include "report/diff_report.hpp"

#include "base/quantity.hpp"
#include "report/common.hpp"

namespace reprise::report {
namespace {

using diff::Outcome;

Json launch_json(KernelNames& names, const diff::LaunchDiff& launch) {
  Json object = names.identify(launch.id, launch.symbol);
  object.update({{"outcome", name_of(launch.comparison.outcome)},
                 {"reason", launch.comparison.reason},
                 {"differences", differences_json(launch.comparison.differences)}});
  return object;
}

}  // namespace

void print_diff(const diff::RunDiff& result) {
  KernelNames names;
  const diff::LaunchDiff* first = result.first_divergence();
  if (first != nullptr) {
    print_line(fmt::format("first divergence  {} {}: {}", to_string(first->id), names.of(first->symbol).brief,
                           first->comparison.reason));
    print_differences(first->comparison.differences, "first run", "second run");
  }
  SkippedLaunches skipped;
  for (const diff::LaunchDiff& launch : result.others)
    if (launch.comparison.outcome == Outcome::skipped)
      skipped.add(launch.id, names.of(launch.symbol).brief, launch.comparison.reason);
  skipped.print();
  if (result.unlisted() != 0)
    print_line(fmt::format("{} later launches are counted, and not listed", result.unlisted()));
  for (const std::string& doubt : result.doubts) print_line("not compared: " + doubt);
  print_line(fmt::format("{}: {} equal, {} different, {} skipped", counted(result.total(), "launch"),
                         result.count(Outcome::equal), result.count(Outcome::different),
                         result.count(Outcome::skipped)));
  if (first == nullptr && result.count(Outcome::equal) == 0) print_line("Nothing was compared.");
}

void print_diff_json(const diff::RunDiff& result) {
  KernelNames names;
  const Json summary{{"launches", result.total()},
                     {"equal", result.count(Outcome::equal)},
                     {"different", result.count(Outcome::different)},
                     {"skipped", result.count(Outcome::skipped)}};
  const diff::LaunchDiff* first = result.first_divergence();
  LaunchListWriter list{{{"summary", summary},
                         {"first_divergence", first != nullptr ? launch_json(names, *first) : Json{}},
                         {"unlisted", result.unlisted()},
                         {"not_compared", result.doubts},
                         {"error", encode(result.damage)}}};
  for (const diff::LaunchDiff& launch : result.others) list.add(launch_json(names, launch));
}

}  // namespace reprise::report
