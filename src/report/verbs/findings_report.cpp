#include "report/verbs/findings_report.hpp"

#include <fmt/format.h>

#include <fstream>

#include "base/quantity.hpp"
#include "check/findings.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::report {
namespace {

using results::Finding;
using results::FindingKind;

// Only from a source file below the working folder, since a capture may name any path.
std::string text_of_line(const fs::path& file, std::uint32_t number) {
  constexpr std::size_t kLongest = 120;
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) || file.empty() || file.begin()->native().starts_with('.') ||
      file.is_absolute())
    return {};
  std::ifstream in{file};
  std::string line;
  while (number-- > 0)
    if (!std::getline(in, line)) return {};
  return std::string{trimmed(line).substr(0, kLongest)};
}

std::string index_text(const capture::Dimensions& index) {
  return index[1] == 0 && index[2] == 0 ? std::to_string(index[0]) : fmt::format("({})", fmt::join(index, ", "));
}

LaunchId id_of_work(const results::Work& work) { return {work.process, work.launch}; }

std::string work_text(const results::Work& work) {
  const std::string id = to_string(id_of_work(work));
  if (work.is_call) return fmt::format("{} (before launch {})", work.symbol, id);
  const std::string node =
      work.graph && work.graph->node ? fmt::format(", node {} of graph {}", *work.graph->node, work.graph->graph) : "";
  return fmt::format("{} (launch {}{})", short_name(work.symbol), id, node);
}

Lines side_lines(const results::Side& side) {
  Lines lines = side.access ? access_lines(*side.access) : Lines{};
  extend(lines, origin_lines(side.work.origin, side.work.is_call ? "called"
                                               : side.work.graph ? "captured"
                                                                 : "launched"));
  return lines;
}

std::string finding_title(const Finding& finding) {
  const bool has_direction = finding.kind <= FindingKind::use_after_free && finding.side.access;
  return fmt::format("{}{}{} in {}", finding.is_undecided ? "undecided: " : "", name_of(finding.kind),
                     !has_direction                  ? ""
                     : finding.side.access->is_write ? " write"
                                                     : " read",
                     work_text(finding.side.work));
}

// Without the side's own lines.
Lines finding_lines(const Finding& finding) {
  Lines lines = finding.details;
  if (finding.other) {
    const char* role = finding.kind == FindingKind::uninitialised ? "used by" : "the other side is";
    const bool is_same = !finding.other->work.is_call && finding.other->work.launch == finding.side.work.launch &&
                         !finding.side.work.is_call;
    lines.push_back(is_same ? "the other thread's access:"
                            : fmt::format("{} {}", role, work_text(finding.other->work)));
    for (const std::string& line :
         is_same&& finding.other->access ? access_lines(*finding.other->access) : side_lines(*finding.other))
      lines.push_back("    " + line);
  }
  if (finding.occurrences > 1)
    lines.push_back(fmt::format("the same happens {} in all", counted(finding.occurrences, "time")));
  return lines;
}

std::string rule_to_allow(const Finding& finding) {
  analysis::Rule rule = analysis::rule_for(checking::name_for_rules(finding.side.work), {});
  rule.allow = finding.kind;
  return rule_text(rule);
}

std::string findings_headline(const results::CheckResult& result) {
  std::string text = fmt::format("{}: {} checked", counted(result.launches, "launch"), result.checked);
  if (result.checked != result.launches) text += fmt::format(", {} incomplete", result.launches - result.checked);
  text += "; " + (result.decided() == 0 ? "no findings" : counted(result.decided(), "finding"));
  if (const std::uint64_t undecided = result.findings.size() - result.decided())
    text += fmt::format(", {} undecided", undecided);
  return text;
}

Lines findings_notes(const results::CheckResult& result) {
  Lines notes;
  for (const std::string& warning : result.warnings) notes.push_back(fmt::format("Not checked: {}.", warning));
  if (result.excused != 0)
    notes.push_back(fmt::format("Left out: {} that the rules allow.", counted(result.excused, "finding")));
  if (result.harmless != 0)
    notes.push_back(fmt::format("Left out: {} outside a tensor, unwritten or unordered, on which no result depends.",
                                counted(result.harmless, "read")));
  if (result.launches == 0) notes.emplace_back("Nothing was checked.");
  if (!result.findings.empty() && result.findings[0].kind < FindingKind::fault) {
    constexpr std::size_t kLongestRule = 100;
    const std::string rule = rule_to_allow(result.findings[0]);
    notes.push_back("If a finding is meant, allow it in --rules" +
                    (rule.size() > kLongestRule ? "; --json has the rule." : ", as with " + rule));
  }
  return notes;
}

Json work_json(KernelNames& names, const results::Work& work) {
  Json object = work.is_call ? Json{{"id", nullptr}, {"kernel", nullptr}, {"short_name", nullptr}}
                             : names.identify(id_of_work(work), work.symbol);
  object.update({{"call", work.is_call ? Json(work.symbol) : Json{}},
                 {"before", work.is_call ? Json(to_string(id_of_work(work))) : Json{}},
                 {"stream", work.stream},
                 {"graph", work.graph ? Json{{"graph", work.graph->graph},
                                             {"launch", work.graph->launch},
                                             {"node", encode(work.graph->node)}}
                                      : Json{}}});
  object.update(origin_json(work.origin));
  return object;
}

Json side_json(KernelNames& names, const results::Side& side) {
  Json object = work_json(names, side.work);
  object.update(access_json(side.access));
  return object;
}

}  // namespace

Lines access_lines(const results::ThreadAccess& access) {
  Lines lines;
  if (const auto& source = access.source) {
    std::error_code ignored;
    const fs::path near = fs::path{source->file}.lexically_normal().lexically_proximate(fs::current_path(ignored));
    const fs::path shown = near.native().starts_with("..") ? fs::path{source->file} : near;
    const std::string text = text_of_line(shown, source->line);
    lines.push_back(fmt::format("{}:{}{}{}", shown.string(), source->line, text.empty() ? "" : "   ", text));
  }
  if (access.block && access.thread)
    lines.push_back(fmt::format("in block {}, thread {}", index_text(*access.block), index_text(*access.thread)));
  return lines;
}

Json access_json(const std::optional<results::ThreadAccess>& access) {
  const results::ThreadAccess known = access.value_or(results::ThreadAccess{});
  return {{"source", encode(known.source)},
          {"block_index", encode(known.block)},
          {"thread_index", encode(known.thread)},
          {"address", access ? Json(fmt::format("{:#x}", known.address)) : Json{}},
          {"access", access ? Json(known.is_write ? "write" : "read") : Json{}}};
}

void print_findings(const results::CheckResult& result) {
  for (const Finding& finding : result.findings) {
    print_line(finding_title(finding));
    print_indented(side_lines(finding.side));
    print_indented(finding_lines(finding));
  }
  for (const auto& [reason, first, launches, which] : result.incomplete)
    print_line(fmt::format("incomplete  {} {}{}: {}", to_string(id_of_work(first)), short_name(first.symbol),
                           launches > 1 ? fmt::format(", and {} more", launches - 1) : "", reason));
  print_line(findings_headline(result));
  for (const std::string& note : findings_notes(result)) print_line(note);
}

void print_findings_json(const results::CheckResult& result, const Json& more) {
  KernelNames names;
  Json report{{"summary",
               {{"launches", result.launches},
                {"checked", result.checked},
                {"incomplete", result.launches - result.checked},
                {"findings", result.decided()},
                {"undecided", result.findings.size() - result.decided()},
                {"allowed", result.excused},
                {"harmless", result.harmless}}},
              {"findings", Json::array()},
              {"undecided", Json::array()},
              {"incomplete", Json::array()},
              {"not_checked", result.warnings},
              {"gpu", text_or_null(result.gpu)},
              {"error", encode(result.damage)}};
  for (const Finding& finding : result.findings) {
    Json object{{"kind", name_of(finding.kind)}};
    object.update(side_json(names, finding.side));
    object.update(place_json(finding.place));
    object.update({{"details", finding.details},
                   {"occurrences", finding.occurrences},
                   {"occurs_in", finding.occurs_in().ranges()},
                   {"other", finding.other ? side_json(names, *finding.other) : Json{}},
                   {"rules", rules_json({rule_to_allow(finding)})}});
    report[finding.is_undecided ? "undecided" : "findings"].push_back(std::move(object));
  }
  for (const auto& [reason, first, launches, which] : result.incomplete)
    report["incomplete"].push_back({{"reason", reason},
                                    {"launches", launches},
                                    {"first", work_json(names, first)},
                                    {"occurs_in", which.ranges()}});
  report.update(more);
  fmt::print("{}\n", json_text(report));
}

CheckReport findings_check(const results::CheckResult& result) {
  static const std::vector<diff::Difference> none;
  CheckReport check{.headline = findings_headline(result), .notes = findings_notes(result)};
  if (result.damage) check.notes.insert(check.notes.begin(), *result.damage);
  for (const Finding& finding : result.findings) {
    const results::Work& work = finding.side.work;
    Lines lines = finding.side.access ? access_lines(*finding.side.access) : Lines{};
    extend(lines, finding_lines(finding));
    check.launches.push_back({id_of_work(work),
                              work.symbol,
                              name_of(finding.kind),
                              finding.is_undecided ? Level::open : Level::fail,
                              {},
                              finding.details.at(0),
                              work.origin,
                              std::move(lines),
                              none});
  }
  for (const auto& [reason, first, launches, which] : result.incomplete)
    check.launches.push_back({id_of_work(first),
                              first.symbol,
                              "incomplete",
                              Level::open,
                              {},
                              reason,
                              first.origin,
                              {counted(launches, "launch") + " in all"},
                              none});
  return check;
}

void print_chain(const results::Chain& chain) {
  for (const results::ChainLink& link : chain.links) {
    print_line(fmt::format("{} wrote {}{}", work_text(link.writer.work), link.value.empty() ? "" : link.value + " to ",
                           link.element));
    print_indented(side_lines(link.writer));
    for (const std::string& input : link.inputs)
      print_indented({(&input == link.inputs.data() ? "from " : "and from ") + input});
  }
  print_line(chain.end);
  if (chain.has_drifted)
    print_line("These values are a replay's, which had drifted from the program's; 'reprise replay' says why.");
}

void print_chain_json(const results::Chain& chain) {
  KernelNames names;
  Json links = Json::array();
  for (const results::ChainLink& link : chain.links) {
    Json object = side_json(names, link.writer);
    object.update(place_json(link.place));
    object.update({{"element", link.element}, {"value", text_or_null(link.value)}, {"inputs", link.inputs}});
    links.push_back(std::move(object));
  }
  fmt::print(
      "{}\n",
      json_text(
          {{"chain", links}, {"end", chain.end}, {"complete", chain.is_complete}, {"drifted", chain.has_drifted}}));
}

}  // namespace reprise::report
