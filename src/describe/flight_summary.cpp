#include "describe/flight_summary.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/read/selection.hpp"
#include "describe/launch_brief.hpp"
#include "describe/launch_details.hpp"
#include "describe/nonfinite_text.hpp"
#include "describe/record_summary.hpp"

namespace reprise::describe {
namespace {

using capture::Process;
using capture::Watch;

Watch total_watch(std::span<const Process> processes) {
  Watch total;
  for (const Process& process : processes) {
    const Watch own = process.index().watch.value_or(Watch{});
    total.watched += own.watched;
    total.with_memory += own.with_memory;
    total.searched += own.searched;
    total.unsearched += own.unsearched;
    if (own.doubtful) total.doubtful = total.doubtful.value_or(0) + *own.doubtful;
    if (own.nan_fills) total.nan_fills = total.nan_fills.value_or(0) + *own.nan_fills;
    if (own.cut_short || !process.complete()) total.cut_short = true;
  }
  return total;
}

bool searches_values(const Process& process) { return std::ranges::any_of(process.info().on, capture::is_in_values); }

Lines timeout_option(const options::RecordOptions& options) {
  if (options.timeout == options::kDefaultTimeout) return {};
  return {"--timeout", fmt::format("{}ms", options.timeout.count())};
}

// The cheapest recording that would tell more: the node of a graph, or else the launch's inputs.
std::string command_for_next_time(const fs::path& folder, const Process& process, const capture::Launch& launch,
                                  const options::RecordOptions& options) {
  const bool lacks_node = launch.graph && launch.graph->splittable;
  fs::path output = (folder / "").parent_path();
  output.replace_filename(output.stem().string() + (lacks_node ? "-node" : "-inputs") + output.extension().string());
  Lines words{
      "reprise", "record", "-o", path_argument(output), "--on", std::string{name_of(launch.caught.value().event)}};
  const auto add = [&](const Lines& more) { words.insert(words.end(), more.begin(), more.end()); };
  if (launch.opaque.empty()) add({"--kernel", pattern_for(process.kernel(launch).symbol)});
  add(lacks_node ? Lines{"--state", "none", "--split-graphs"} : Lines{"--scope", "reachable"});
  add(timeout_option(options));
  if (options.hold != options::RecordOptions{}.hold) add({"--hold", fmt::format("{}ms", options.hold.count())});
  if (!options.rank.text().empty()) add({"--rank", options.rank.text()});
  for (const auto& [is_set, flag] : {std::pair{options.paused, "--paused"},
                                     {!options.aslr, "--no-aslr"},
                                     {options.stacks, "--stacks"},
                                     {!options.framework, "--no-framework"}})
    if (is_set) add({flag});
  add({"--"});
  add(capture::read_manifest(capture::manifest_path(folder)).command);
  return shell_line(words);
}

Lines kept_log_report(const fs::path& folder, const Process& process) {
  const capture::Index& index = process.index();
  const Watch& watch = index.watch.value();
  Lines lines;
  std::ranges::transform(watch.summary, std::back_inserter(lines),
                         [](const std::string& line) { return printable(line); });
  lines.push_back(fmt::format("{} holds the log of the last {}, and the memory that they began with ({})",
                              printable(folder.string()), counted(index.recorded, "launch"),
                              format_size(capture::stored_size(folder))));
  lines.push_back("next: reprise replay " + shell_word(path_argument(folder)));
  return lines;
}

Lines catch_report(const fs::path& folder, const Process& process, const options::RecordOptions& options) {
  Lines lines{catch_headline(process)};
  const std::string path = shell_word(path_argument(folder));
  if (process.info().state == capture::StateLevel::checkpoint) return kept_log_report(folder, process);
  const auto launch = capture::caught_launch(process);
  if (const auto& summary = process.index().watch.value().summary; !launch) {
    for (std::size_t i = 1; i < summary.size(); ++i) lines.push_back(printable(summary[i]));
    lines.push_back("next: reprise show " + path);
    return lines;
  }
  const std::string id = to_string({process.number(), launch->number});
  capture::Selection{{id}, {}}.each_cursor(process, [&](const capture::Cursor& cursor) {
    const analysis::Rules none;
    const bool is_brief = !launch->tensors.empty();
    for (const std::string& line : (is_brief ? brief_lines : launch_lines)({cursor, none}))
      lines.push_back("  " + printable(line));
    if (is_brief) lines.push_back(fmt::format("  more        reprise show {} {} --details", path, id));
    return false;
  });
  if (!launch->before || process.info().state != capture::StateLevel::full) {
    lines.push_back(fmt::format("{} does not hold its inputs", printable(folder.string())));
    lines.push_back("next: " + command_for_next_time(folder, process, *launch, options));
  } else {
    lines.push_back(fmt::format("{} holds it with its inputs ({})", printable(folder.string()),
                                format_size(capture::stored_size(folder))));
    Lines extract{"extract", path_argument(folder), id, "-o", "bug.reprise"};
    std::ranges::move(timeout_option(options), std::back_inserter(extract));
    lines.push_back("next: reprise " + (launch->opaque.empty() ? shell_line(extract) : "show " + path + " " + id));
  }
  return lines;
}

std::string outcome_text(std::vector<capture::Event> events, const Watch& total) {
  std::erase_if(events, std::not_fn(capture::is_finding));
  const bool is_open = total.doubtful || total.unsearched != 0 || total.searched == 0;
  std::vector<capture::Event> open;
  if (is_open) std::ranges::copy_if(events, std::back_inserter(open), capture::is_in_values);
  if (is_open) std::erase_if(events, capture::is_in_values);
  std::string text = events.empty() ? "" : "caught no " + capture::events_text(events, " or ");
  if (!open.empty())
    text += fmt::format("{}cannot rule out {}", events.empty() ? "" : ", but ", capture::events_text(open, " or "));
  return text;
}

Lines quiet_report(std::span<const Process> processes) {
  const Watch total = total_watch(processes);
  std::uint64_t seen = 0;
  for (const Process& process : processes) seen += process.index().seen;
  if (total.watched == 0 && seen == 0) return {"nothing was watched: reprise saw no kernel launch"};
  const capture::ProcessInfo& info = processes[0].info();
  const std::string outcome = outcome_text(info.on, total);
  Lines lines{total.watched == 0 ? fmt::format("nothing was watched, of the {} seen", counted(seen, "launch"))
                                 : fmt::format("watched {} of {}{}{}", total.watched, counted(seen, "launch"),
                                               outcome.empty() ? "" : ", and ", outcome)};
  const bool searches_each = searches_values(processes[0]) && info.state == capture::StateLevel::full;
  if (searches_each && total.searched != total.watched)
    lines.push_back(fmt::format("the values of {} were searched", total.searched));
  if (searches_values(processes[0]) && !searches_each && total.searched != 0)
    lines.emplace_back(
        "only a NaN that reaches the host, decides a result that does, or spreads into a lasting tensor is an event; "
        "--state full stops at any");
  if (total.nan_fills) lines.push_back(fills_text(*total.nan_fills));
  if (total.doubtful && searches_each) lines.push_back(doubts_text(*total.doubtful));
  for (const Process& process : processes)
    for (const Watch own = process.index().watch.value_or(Watch{}); const std::string& line : own.first_doubt)
      lines.push_back(fmt::format("  process {}: {}", process.number(), printable(line)));
  if (total.unsearched != 0)
    lines.push_back(
        fmt::format("{} selected, but had no snapshots to search; raise --hold, or ignore collectives in --rules",
                    counted(total.unsearched, "launch") + (total.unsearched == 1 ? " was" : " were")));
  const bool selects_none = info.state != capture::StateLevel::none
                                ? total.with_memory + total.unsearched == 0
                                : searches_values(processes[0]) && total.searched == 0;
  if (selects_none && !info.selection.empty()) {
    lines.push_back(shell_line(info.selection) + " selects none of them");
    lines.push_back(kernels_seen(processes));
  }
  for (const Process& process : processes)
    if (!process.complete())
      lines.push_back(fmt::format(
          "process {} {}, so its count is too low and its last launches may have gone unwatched", process.number(),
          process.running()        ? "is still running"
          : process.write_failed() ? "could not be written in full"
                                   : "ended abruptly"));
  if (total.cut_short) lines.emplace_back("the watch was cut short; 'reprise show' says why");
  return lines;
}

}  // namespace

std::string catch_headline(const Process& process) {
  const Watch watch = process.index().watch.value_or(Watch{});
  const auto event = watch.caught;
  if (!event) return {};
  if (!watch.summary.empty()) return printable(watch.summary[0]);
  if (*event == capture::Event::nan && process.info().state == capture::StateLevel::none)
    return fmt::format("saw a NaN in process {}", process.number());
  if (!is_finding(*event)) return fmt::format("a trigger ended the watch of process {}", process.number());
  const std::string_view what = std::array{"a fault", "a NaN", "an infinity", "a hang"}.at(static_cast<int>(*event));
  const auto launch = capture::caught_launch(process);
  if (!launch)
    return fmt::format("caught {} in process {}, in a copy or other work that is no watched launch", what,
                       process.number());
  const std::string site = printable(site_text(origin_of(process, *launch)));
  return fmt::format("caught {} in launch {}, of {}{}", what, to_string({process.number(), launch->number}),
                     launch->opaque.empty() ? printable(short_name(process.kernel(*launch).symbol))
                                            : fmt::format("graph {}", launch->graph.value().graph),
                     site.empty() ? "" : " (" + site + ")");
}

Lines flight_summary(const fs::path& folder, std::span<const Process> processes,
                     const options::RecordOptions& options) {
  Lines lines;
  const Process* reported = capture::first_to_catch(processes);
  if (reported == nullptr) return quiet_report(processes);
  for (const Process& process : processes) {
    const std::string headline = &process != reported ? catch_headline(process) : "";
    const auto launch = headline.empty() ? std::nullopt : capture::caught_launch(process);
    const bool is_inherited = launch && launch->caught->from_collective;
    if (!headline.empty()) lines.push_back("also " + headline + (is_inherited ? "; it came through a collective" : ""));
  }
  std::ranges::move(catch_report(folder, *reported, options), std::back_inserter(lines));
  return lines;
}

bool watch_was_conclusive(std::span<const Process> processes) {
  const Watch total = total_watch(processes);
  return total.watched != 0 && !total.cut_short && total.unsearched == 0 && !total.doubtful &&
         (total.searched != 0 || !searches_values(processes[0]));
}

}  // namespace reprise::describe
