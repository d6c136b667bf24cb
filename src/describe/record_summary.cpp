#include "describe/record_summary.hpp"

#include <set>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "capture/read/selection.hpp"
#include "describe/flight_summary.hpp"

namespace reprise::describe {
namespace {

using capture::Process;

void explain_nothing(std::span<const Process> processes, std::uint64_t seen, std::vector<std::string>& lines) {
  if (std::ranges::any_of(processes, &Process::log_is_cut_short)) {
    lines.emplace_back("nothing was recorded");
    return;
  }
  if (seen == 0) {
    lines.emplace_back("nothing was recorded: reprise saw no kernel launch");
    return;
  }
  const std::vector<std::string>& selection = processes[0].info().selection;
  lines.push_back(fmt::format("nothing was recorded: {} none of the {} seen",
                              selection.empty() ? "the capture holds" : shell_line(selection) + " selects",
                              counted(seen, "launch")));
  lines.push_back(kernels_seen(processes));
}

}  // namespace

std::string kernels_seen(std::span<const Process> processes) {
  constexpr std::size_t kMostNames = 50;
  std::set<std::string> names;
  for (const Process& process : processes)
    for (const auto& [id, kernel] : process.kernels()) names.insert(printable(short_name(kernel.symbol)));
  if (names.empty()) return "no kernel was seen";
  std::string text = "the kernels seen:";
  std::size_t listed = 0;
  for (auto name = names.begin(); name != names.end() && listed < kMostNames; ++name, ++listed) text += "\n  " + *name;
  if (listed < names.size()) text += fmt::format("\n  and {} more", names.size() - listed);
  return text;
}

std::vector<std::string> record_summary(const fs::path& folder, std::span<const Process> processes,
                                        const options::RecordOptions& options) {
  if (!processes.empty() && !processes[0].info().on.empty()) return flight_summary(folder, processes, options);
  capture::Index total;
  std::set<std::string> unsupported;
  std::string ordered;
  std::vector<std::string> strays;
  std::vector<std::string> warnings;
  std::uint64_t checkpoints = 0;
  for (const Process& process : processes) {
    total.seen += process.index().seen;
    total.recorded += process.index().recorded;
    total.comparable += process.index().comparable;
    total.overlapped += process.index().overlapped;
    total.opaque += process.index().opaque;
    total.audited += process.index().audited;
    checkpoints += process.index().checkpoints.size();
    for (const capture::Note& note : process.notes()) {
      if (!note.unsupported_call.empty()) unsupported.insert(note.unsupported_call);
      if (note.ordered) ordered = note.text;
      if (note.unattributed)
        strays.push_back((processes.size() > 1 ? fmt::format("in process {}, ", process.number()) : "") +
                         printable(note.text));
    }
    if (process.log_is_cut_short())
      warnings.push_back(fmt::format(
          "the capture is cut short: the log of process {} ends after {}, and later launches were not even logged",
          process.number(), counted(process.index().seen, "launch")));
    if (process.complete() || process.write_failed()) continue;
    warnings.push_back(
        fmt::format("process {} {}; the launches that it waited for can be read", process.number(),
                    process.running() ? "is still running" : "ended abruptly, so the capture is incomplete"));
  }

  std::vector<std::string> lines;
  const auto state = processes.empty() ? capture::StateLevel::none : processes[0].info().state;
  const bool is_cut_short = std::ranges::any_of(processes, &Process::log_is_cut_short);
  if (total.recorded == 0) {
    explain_nothing(processes, total.seen, lines);
  } else {
    lines.push_back(fmt::format("saw {}{}{}, and recorded {} in {} ({})", is_cut_short ? "at least " : "",
                                counted(total.seen, "launch"),
                                processes.size() > 1 ? " in " + counted(processes.size(), "process") : "",
                                total.recorded, printable(folder.string()), format_size(capture::stored_size(folder))));
  }
  if (has_snapshots(state) && total.comparable < total.recorded)
    lines.push_back(fmt::format("there is no result to compare for {}; 'reprise show' says why",
                                counted(total.recorded - total.comparable, "launch")));
  if (state == capture::StateLevel::checkpoint && total.recorded != 0)
    lines.push_back(fmt::format("it has the log and {}", counted(checkpoints, "checkpoint")));
  if (total.overlapped != 0)
    lines.push_back(
        fmt::format("{} overlapped with other work, as collectives and kernels that wait for each other must",
                    counted(total.overlapped, "launch")));
  if (total.opaque != 0 && state != capture::StateLevel::checkpoint)
    lines.push_back(fmt::format(
        "{} could be neither taken apart nor stored; each is one opaque step, which diff compares and replay skips",
        counted(total.opaque, "graph launch")));
  if (total.comparable != 0 && processes[0].info().scope == capture::Scope::reachable) {
    lines.push_back(total.audited == 0 && strays.empty()
                        ? "no full scan checked them for writes outside their scope"
                        : fmt::format("full scans checked {} of them for writes outside their scope, and found {}",
                                      total.audited, strays.empty() ? "none" : "these:"));
    lines.insert(lines.end(), strays.begin(), strays.end());
  }
  if (!ordered.empty()) lines.push_back(printable(ordered));
  std::string calls;
  for (const std::string& call : unsupported) calls += (calls.empty() ? "" : ", ") + call;
  if (!calls.empty()) lines.push_back("forwarded, and not recorded: " + calls);
  lines.insert(lines.end(), warnings.begin(), warnings.end());
  if (total.recorded == 0) return lines;

  const std::string word = shell_word(path_argument(folder));
  for (const Process& process : processes) {
    const auto failed = process.damage() ? std::nullopt : capture::failed_launch(process);
    if (!failed) continue;
    lines.push_back(fmt::format("launch {}:{}, of {}, faulted or never finished", process.number(), failed->number,
                                printable(short_name(process.kernel(*failed).symbol))));
    lines.push_back(fmt::format("next: reprise show {} failed", word));
    return lines;
  }
  const bool replayable = state == capture::StateLevel::checkpoint ||
                          (state == capture::StateLevel::full && total.comparable > total.opaque && !is_cut_short);
  lines.push_back(fmt::format("next: reprise {} {}", replayable ? "replay" : "show", word));
  return lines;
}

}  // namespace reprise::describe
