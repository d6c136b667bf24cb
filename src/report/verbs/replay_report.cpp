#include "report/verbs/replay_report.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "report/verbs/findings_report.hpp"
#include "report/verbs/forward_report.hpp"

namespace reprise::report {
namespace {

using results::ReplayedLaunch;
using results::ReplayResult;

constexpr auto kVerdicts = enum_names(Verdict{});
constexpr Sides kSides{"recorded", "replayed"};

LaunchId id_of(const ReplayedLaunch& launch) { return {launch.process, launch.number}; }

Lines explanation(const ReplayedLaunch& launch) {
  Lines lines = launch.access ? access_lines(*launch.access) : Lines{};
  extend(lines, launch.access_details);
  if (launch.launches_inside)
    lines.push_back(fmt::format("it is a whole graph, which ran {}", counted(*launch.launches_inside, "launch")));
  const results::Spread& spread = launch.spread;
  if (launch.replays > 1 && spread.differing != 0) {
    lines.push_back(
        fmt::format("{} of {} replays ({:.3g}%) differ from the recording, with {}", spread.differing, launch.replays,
                    100.0 * spread.differing / launch.replays,
                    spread.results == 1 ? "one result" : fmt::format("{} results among them all", spread.results)));
    if (spread.results > 1 && spread.max_ulp != 0)
      lines.back() += ", by up to " + error_text(spread.max_abs, spread.max_rel, spread.max_ulp);
  }
  if (launch.new_code && launch.changed_nothing && launch.verdict < Verdict::mismatch)
    lines.emplace_back("it changed nothing when it was recorded, so it is no test of the new code");
  extend(lines, rule_lines(launch.rules));
  return lines;
}

std::string headline(const ReplayResult& result) {
  if (result.is_forward) return forward_headline(result);
  std::string counts;
  for (std::size_t verdict = 0; verdict < kVerdicts.size(); ++verdict)
    if (const std::uint64_t count = result.count(static_cast<Verdict>(verdict)))
      counts += fmt::format("{} {} {}", counts.empty() ? ":" : ",", count, kVerdicts.at(verdict));
  return counted(result.launches.size(), "launch") + counts;
}

std::uint64_t without_new_code(const ReplayResult& result) {
  std::uint64_t count = 0;
  for (const auto& [symbol, launches] : result.without_new_code) count += launches;
  return count;
}

std::uint64_t idle_with_new_code(const ReplayResult& result) {
  return std::ranges::count_if(result.launches, [](const ReplayedLaunch& launch) {
    return launch.new_code && launch.verdict != Verdict::skipped && !launch.tests_new_code();
  });
}

Lines new_code_notes(const ReplayResult& result) {
  constexpr std::size_t kMostNamed = 5;
  Lines notes{fmt::format("{} ran new code from {}{}.", counted(result.ran_new_code(), "launch"),
                          shell_line(result.new_files), result.gpu.empty() ? "" : ", on " + result.gpu)};
  if (const std::uint64_t idle = idle_with_new_code(result))
    notes.push_back(fmt::format("Not counted: {} that changed nothing when recorded.", counted(idle, "launch")));
  if (result.without_new_code.empty()) return notes;
  std::string names;
  std::size_t named = 0;
  for (const auto& [symbol, launches] : result.without_new_code)
    if (named++ < kMostNamed) names += (names.empty() ? "" : ", ") + short_name(symbol);
  notes.push_back(fmt::format("Left out: {} of kernels that the new code lacks: {}{}.",
                              counted(without_new_code(result), "launch"), names,
                              named > kMostNamed ? fmt::format(", and {} more", named - kMostNamed) : ""));
  return notes;
}

Lines notes(const ReplayResult& result) {
  Lines notes = replay_caveats(result);
  if (result.new_files.empty() && !result.gpu.empty())
    notes.push_back(fmt::format("This ran the recorded code, not today's build, on {}.", result.gpu));
  return notes;
}

}  // namespace

std::string relocation_text(const results::Relocation& relocation) {
  return fmt::format("relocated {} in its arguments, and {} in memory that lay within an allocation's addresses",
                     counted(relocation.in_arguments, "pointer"), counted(relocation.in_memory, "word"));
}

Lines replay_caveats(const ReplayResult& result) {
  Lines notes;
  for (const std::string& doubt : result.warnings) notes.push_back("Not compared: " + doubt);
  if (result.ignored != 0)
    notes.push_back(fmt::format("Left out: {} that the rules ignore.", counted(result.ignored, "launch")));
  if (result.is_forward && result.compared_any()) notes.push_back(forward_comparisons(result));
  if (const auto graphs = std::ranges::count_if(
          result.launches, [](const ReplayedLaunch& one) { return one.launches_inside.has_value(); })) {
    std::uint64_t inside = 0;
    for (const ReplayedLaunch& launch : result.launches) inside += launch.launches_inside.value_or(0);
    notes.push_back(
        fmt::format("{} ran whole, with {} inside.", counted(graphs, "graph launch"), counted(inside, "launch")));
  }
  if (result.is_regenerated) notes.emplace_back("The memory around these launches came from a forward replay.");
  if (!result.compared_any()) notes.emplace_back("Nothing was compared.");
  if (!result.tool_failure.empty()) notes.push_back(fmt::format("The tool reported errors ({}).", result.tool_failure));
  if (result.accepted)
    notes.push_back(fmt::format("Accepted the new results of {}.", counted(*result.accepted, "launch")));
  if (result.is_strict && result.count(Verdict::nondeterministic) != 0)
    notes.emplace_back("Under --strict, nondeterminism is a finding.");
  if (const auto count = std::ranges::count(result.launches, true, &ReplayedLaunch::from_ptx))
    notes.push_back(
        fmt::format("The GPU is of another architecture, so {} ran code compiled from PTX.", counted(count, "launch")));
  if (result.relocation)
    notes.push_back(
        fmt::format("Its old addresses cannot be had, so reprise {}.", relocation_text(*result.relocation)));
  if (!result.imported_device.empty() && result.count(Verdict::mismatch) != 0)
    notes.push_back(
        fmt::format("The expected values are from {}, which may round otherwise; --ulp or --rtol allows for that.",
                    result.imported_device));
  if (!result.new_files.empty()) extend(notes, new_code_notes(result));
  return notes;
}

void print_findings(const ReplayResult& result, Verdict mildest) {
  KernelNames names;
  GroupedLaunches groups;
  for (const ReplayedLaunch& launch : result.launches) {
    if (launch.verdict < mildest && !launch.is_undecided) continue;
    const std::string name =
        names.of(launch.symbol).brief + (launch.variant.empty() ? "" : " (" + launch.variant + ")");
    if (launch.verdict == Verdict::skipped && launch.differences.empty()) {
      groups.add("skipped", id_of(launch), name, launch.reason);
      continue;
    }
    print_line(fmt::format("{}  {} {}: {}", name_of(launch.verdict), to_string(id_of(launch)), name, launch.reason));
    print_indented(origin_lines(launch.origin));
    if (launch.verdict != Verdict::nondeterministic || launch.beyond_rounding || result.is_strict)
      print_indented(difference_lines(launch.differences, kSides));
    print_indented(explanation(launch));
  }
  groups.print();
}

void print_replay(const ReplayResult& result) {
  print_intervals(result);
  print_findings(result, Verdict::close);
  print_line(headline(result));
  for (const std::string& note : notes(result)) print_line(note);
}

Json replay_json_head(const ReplayResult& result) {
  Json summary{{"launches", result.launches.size()}};
  for (std::size_t verdict = 0; verdict < kVerdicts.size(); ++verdict)
    summary[std::string{kVerdicts.at(verdict)}] = result.count(static_cast<Verdict>(verdict));
  Json new_code;
  if (!result.new_files.empty()) {
    new_code = {{"files", result.new_files},
                {"launches", result.ran_new_code()},
                {"changed_nothing", idle_with_new_code(result)},
                {"left_out", Json::array()}};
    for (const auto& [symbol, launches] : result.without_new_code)
      new_code["left_out"].push_back({{"kernel", demangle(symbol)}, {"launches", launches}});
  }
  return {{"summary", summary},
          {"code", result.new_files.empty() ? "recorded" : "new"},
          {"new_code", new_code},
          {"intervals", intervals_json(result)},
          {"regenerated", result.is_regenerated},
          {"ignored", result.ignored},
          {"accepted", encode(result.accepted)},
          {"tool_failure", text_or_null(result.tool_failure)},
          {"gpu", text_or_null(result.gpu)},
          {"not_compared", result.warnings},
          {"relocated", encode(result.relocation)},
          {"error", encode(result.damage)}};
}

Json replayed_launch_json(KernelNames& names, const ReplayedLaunch& launch) {
  Json object = names.identify(id_of(launch), launch.symbol);
  object.update(origin_json(launch.origin));
  object.update(access_json(launch.access));
  object.update({{"verdict", name_of(launch.verdict)},
                 {"reason", text_or_null(launch.reason)},
                 {"phase", encode(launch.phase)},
                 {"argument", encode(launch.argument)},
                 {"replays", launch.replays},
                 {"launches_inside", encode(launch.launches_inside)},
                 {"spread", encode(launch.spread)},
                 {"beyond_rounding", launch.beyond_rounding},
                 {"undecided", launch.is_undecided},
                 {"rules", rules_json(launch.rules)},
                 {"from_ptx", launch.from_ptx},
                 {"new_code", launch.new_code},
                 {"differences", differences_json(launch.differences)}});
  return object;
}

void print_replay_json(const ReplayResult& result, const Json& more) {
  Json head = replay_json_head(result);
  head.update(more);
  LaunchListWriter list{head};
  KernelNames names;
  for (const ReplayedLaunch& launch : result.launches) list.add(replayed_launch_json(names, launch));
}

CheckReport replay_check(const ReplayResult& result) {
  CheckReport check{.headline = headline(result), .notes = notes(result), .sides = kSides};
  if (result.damage) check.notes.insert(check.notes.begin(), *result.damage);
  check.launches = checked_intervals(result);
  for (const ReplayedLaunch& launch : result.launches) {
    const bool is_open = launch.verdict == Verdict::skipped || launch.is_undecided;
    check.launches.push_back({id_of(launch),
                              launch.symbol,
                              name_of(launch.verdict),
                              result.fails(launch) ? Level::fail
                              : is_open            ? Level::open
                                                   : Level::pass,
                              {},
                              launch.reason,
                              launch.origin,
                              explanation(launch),
                              launch.differences});
  }
  return check;
}

}  // namespace reprise::report
