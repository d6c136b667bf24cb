#include "report/verbs/diff_report.hpp"

#include "base/quantity.hpp"
#include "report/verbs/blame_report.hpp"

namespace reprise::report {
namespace {

using diff::LaunchDiff;
using diff::Outcome;
using diff::Role;
using diff::RunDiff;

constexpr auto kOutcomes = enum_names(Outcome{});
constexpr auto kLevels = enum_names(diff::WorkDiff::Level{});
constexpr Sides kRuns{"first run", "second run"};

std::string arguments_text(const std::vector<std::uint32_t>& arguments) {
  std::string text = arguments.size() == 1 ? "argument" : "arguments";
  for (const std::uint32_t& argument : arguments)
    text += fmt::format("{} {}", &argument == arguments.data() ? "" : ",", argument);
  return text;
}

std::string changes_text(const diff::LaunchChanges& changes) {
  std::string arguments = changes.arguments.empty() ? "" : arguments_text(changes.arguments) + " changed; ";
  if (!changes.structs.empty())
    arguments += fmt::format("other bytes in {}, which may be only padding; ", arguments_text(changes.structs));
  return fmt::format("{}; {}geometry {}",
                     !changes.code   ? "the module that holds its code changed"
                     : *changes.code ? "code changed"
                                     : "code the same",
                     arguments.empty() ? "arguments the same; " : arguments, changes.geometry ? "changed" : "the same");
}

// A number is the first run's unless it says otherwise.
std::string numbered(const LaunchDiff& launch) {
  return fmt::format("{} {}{}", to_string(launch.id()), short_name(launch.symbol()),
                     launch.first ? "" : " of the second run");
}

std::vector<std::string> rules_for(const LaunchDiff& launch) {
  return launch.is_undecided ? rules_to_state_types(launch.symbol(), launch.differences) : Lines{};
}

Lines explanation(const LaunchDiff& launch) {
  Lines lines;
  if (launch.first && launch.second) {
    const capture::Site* site = launch.second->site;
    const bool has_moved = site != nullptr && site->python && site->python != launch.origin.site.python;
    if (launch.is_renamed || launch.first->number != launch.second->number || has_moved)
      lines.push_back(fmt::format("in the second run it is {} {}{}", to_string({launch.process, launch.second->number}),
                                  short_name(launch.second->kernel->symbol),
                                  has_moved ? fmt::format(", at {}:{}", site->python->file, site->python->line) : ""));
  }
  if (launch.blame) lines.push_back(blame_text(launch.process, *launch.blame));
  constexpr std::size_t kMostNodes = 8;
  if (const auto& changes = launch.changes; changes && changes->in_graph) {
    std::ranges::copy_n(changes->in_graph->begin(), std::min(kMostNodes, changes->in_graph->size()),
                        std::back_inserter(lines));
    if (changes->in_graph->size() > kMostNodes)
      lines.push_back(fmt::format("and {} more nodes differ", changes->in_graph->size() - kMostNodes));
  } else if (changes) {
    lines.push_back(changes_text(*changes));
  }
  extend(lines, rule_lines(rules_for(launch)));
  return lines;
}

std::string headline(const RunDiff& result) {
  std::string counts;
  for (std::size_t outcome = 0; outcome < kOutcomes.size(); ++outcome) {
    if (result.counts.at(outcome) == 0) continue;
    counts += fmt::format("{} {} {}", counts.empty() ? ":" : ",", result.counts.at(outcome), kOutcomes.at(outcome));
    if (static_cast<Outcome>(outcome) == Outcome::different && result.causes != 0)
      counts += fmt::format(" ({})", counted(result.causes, "cause"));
  }
  for (std::size_t level = kLevels.size(); level-- > 0;)
    if (const std::uint64_t count = result.other_counts.at(level); count != 0)
      counts += fmt::format("; {} {} in copies or order", count, kLevels.at(level));
  return counted(result.total(), "launch") + counts;
}

Lines setting_lines(const RunDiff& result) {
  Lines lines;
  for (const std::string& setting : result.settings) lines.push_back("The runs differ in " + setting);
  return lines;
}

Lines other_lines(const RunDiff& result) {
  Lines lines;
  for (const diff::WorkDiff& other : result.others)
    lines.push_back(fmt::format("{}  {}", name_of(other.level), other.reason));
  return lines;
}

Lines notes(const RunDiff& result, const Lines& fetch) {
  Lines notes;
  if (result.added + result.removed + result.renamed != 0)
    notes.push_back(fmt::format("In the second run: {} added, {} removed, {} renamed.", result.added, result.removed,
                                result.renamed));
  if (const auto& inputs = result.first_inputs; !inputs.empty()) {
    std::string ranks;
    for (const auto& [rank, collective, may_be_unused] : inputs)
      ranks += fmt::format("{}rank {}, in launch {}{}", ranks.empty() ? "" : "; ", rank, to_string(collective),
                           may_be_unused ? " or a later one with the same block" : "");
    notes.push_back(fmt::format("The first input to a collective that differs is from {}.", ranks));
  }
  if (result.first_divergence() != result.first_difference())
    notes.emplace_back("Earlier launches differ too, but only in tensors that were freed without passing that on.");
  if (result.unlisted != 0)
    notes.push_back(fmt::format("{} later launches are counted, and not listed.", result.unlisted));
  for (const std::string& doubt : result.warnings) notes.push_back("Not compared: " + doubt);
  if (result.ignored != 0)
    notes.push_back(fmt::format("Left out: {} that the rules ignore.", counted(result.ignored, "launch")));
  if (result.unchecked != 0)
    notes.push_back(
        fmt::format("Not checked: {} whose hashes may differ. Record with --state full to measure by how much.",
                    counted(result.unchecked, "launch")));
  if (result.compared_nothing()) notes.emplace_back("Nothing was compared.");
  if (result.lacks_tolerance)
    notes.emplace_back(
        "The GPUs are of different architectures, so this is inconclusive without --rtol, --atol, --ulp or --rules.");
  if (!fetch.empty())
    notes.emplace_back("To see the values, record that launch with its bytes, each run with its own build:");
  for (const std::string& command : fetch) notes.push_back("    " + command);
  return notes;
}

Json launch_json(KernelNames& names, const LaunchDiff& launch) {
  const auto side_json = [&](const std::optional<diff::RunLaunch>& side) {
    return side ? names.identify({launch.process, side->number}, side->kernel->symbol) : Json{};
  };
  Json object = names.identify(launch.id(), launch.symbol());
  object.update(origin_json(launch.origin));
  object.update(
      {{"outcome", name_of(launch.outcome)},
       {"reason", text_or_null(launch.reason)},
       {"added", !launch.first},
       {"second", side_json(launch.second)},
       {"role_by_reads", launch.blame && launch.blame->is_by_reads},
       {"role", launch.blame ? Json(name_of(launch.blame->role)) : Json{}},
       {"input",
        launch.blame && launch.blame->input ? differing_input_json(launch.process, *launch.blame->input) : Json{}},
       {"changes", nullptr},
       {"undecided", launch.is_undecided},
       {"rules", rules_json(rules_for(launch))},
       {"differences", differences_json(launch.differences)}});
  if (const auto& changes = launch.changes)
    object["changes"] = {
        {"code", encode(changes->code)}, {"geometry", changes->geometry}, {"arguments", changes->arguments}};
  if (launch.changes && !launch.changes->structs.empty()) object["changes"]["structs"] = launch.changes->structs;
  if (launch.changes && launch.changes->in_graph) object["changes"]["nodes"] = *launch.changes->in_graph;
  return object;
}

void print_launch(std::string_view label, const LaunchDiff& launch, bool in_detail) {
  print_line(fmt::format("{}  {}: {}", label, numbered(launch), launch.reason));
  print_indented(origin_lines(launch.origin));
  print_indented(difference_lines(launch.differences, kRuns, in_detail));
  print_indented(explanation(launch));
}

}  // namespace

void print_diff(const RunDiff& result, const Lines& fetch, bool in_detail) {
  constexpr std::size_t kMostGroups = 8;
  for (const std::string& line : setting_lines(result)) print_line(line);
  const LaunchDiff* first = result.first_divergence();
  if (first != nullptr) print_launch("first divergence", *first, in_detail);
  // Where the program's own line is known, that is the finding.
  const std::size_t most_in_full = in_detail ? SIZE_MAX : first != nullptr && first->origin.site.python ? 1 : 5;
  KernelNames names;
  GroupedLaunches groups;
  std::size_t in_full = 0;
  for (const LaunchDiff& launch : result.launches) {
    if (&launch == first) continue;
    const bool is_cause = launch.outcome == Outcome::different && launch.blame && launch.blame->role == Role::cause;
    const std::string& name = names.of(launch.symbol()).brief;
    if ((is_cause || (launch.is_undecided && !launch.needs_bytes && !launch.differences.empty())) &&
        in_full++ < most_in_full) {
      print_launch(is_cause ? "another cause" : "undecided", launch, in_detail);
    } else if (launch.outcome != Outcome::equal) {
      const bool is_effect = launch.outcome == Outcome::different && launch.blame && launch.blame->role == Role::effect;
      groups.add(is_cause              ? "cause"
                 : launch.is_undecided ? "undecided"
                 : is_effect           ? "effect"
                                       : name_of(launch.outcome),
                 launch.id(), launch.first ? name : name + " of the second run", launch.reason);
    } else if (launch.is_renamed) {
      groups.add("renamed", launch.id(), name, "it wrote the same as " + names.of(launch.second->kernel->symbol).brief);
    }
  }
  groups.print(in_detail ? SIZE_MAX : kMostGroups);
  for (const std::string& line : other_lines(result)) print_line(line);
  print_line(headline(result));
  for (const std::string& note : notes(result, fetch)) print_line(note);
}

void print_diff_json(const RunDiff& result, const Lines& fetch, const Json& more) {
  KernelNames names;
  Json summary{{"launches", result.total()}};
  for (std::size_t outcome = 0; outcome < kOutcomes.size(); ++outcome)
    summary[std::string{kOutcomes.at(outcome)}] = result.counts.at(outcome);
  summary.update({{"causes", result.causes},
                  {"undecided", result.undecided},
                  {"unchecked", result.unchecked},
                  {"added", result.added},
                  {"removed", result.removed},
                  {"renamed", result.renamed}});
  const LaunchDiff* first = result.first_divergence();
  Json others = Json::array();
  for (const diff::WorkDiff& other : result.others)
    others.push_back({{"outcome", name_of(other.level)}, {"reason", other.reason}});
  Json inputs = Json::array();
  for (const auto& [rank, collective, may_be_unused] : result.first_inputs)
    inputs.push_back({{"rank", rank}, {"id", to_string(collective)}});
  Json head{{"summary", summary},
            {"first_divergence", first != nullptr ? launch_json(names, *first) : Json{}},
            {"first_differing_inputs", inputs},
            {"copies_and_order", others},
            {"settings", result.settings},
            {"lacks_tolerance", result.lacks_tolerance},
            {"fetch_bytes", fetch},
            {"ignored", result.ignored},
            {"unlisted", result.unlisted},
            {"not_compared", result.warnings},
            {"error", encode(result.damage)}};
  head.update(more);
  LaunchListWriter list{head};
  for (const LaunchDiff& launch : result.launches)
    if (launch.outcome != Outcome::equal || launch.is_renamed) list.add(launch_json(names, launch));
}

CheckReport diff_check(const RunDiff& result, const Lines& fetch) {
  CheckReport check{.headline = headline(result), .notes = setting_lines(result), .sides = kRuns};
  if (result.damage) check.notes.insert(check.notes.begin(), *result.damage);
  if (const LaunchDiff* first = result.first_divergence())
    check.notes.push_back("First divergence: " + numbered(*first));
  extend(check.notes, other_lines(result));
  extend(check.notes, notes(result, fetch));
  for (const LaunchDiff& launch : result.launches) {
    const Level level = launch.outcome == Outcome::different                          ? Level::fail
                        : launch.outcome == Outcome::skipped || launch.is_unchecked() ? Level::open
                                                                                      : Level::pass;
    check.launches.push_back({launch.id(), launch.symbol(), name_of(launch.outcome), level,
                              launch.blame ? name_of(launch.blame->role) : "", launch.reason, launch.origin,
                              explanation(launch), launch.differences});
  }
  return check;
}

}  // namespace reprise::report
