#include "report/verbs/show_report.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/flight_summary.hpp"
#include "describe/launch_brief.hpp"
#include "describe/launch_details.hpp"
#include "describe/nonfinite_text.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

using capture::Capture;
using capture::Index;
using capture::Launch;
using capture::Process;
using capture::Selection;

bool wants_details(const ShowOptions& options) { return options.details || options.selection.names_one_launch(); }

std::uint64_t each_in_full(const Capture& capture, const ShowOptions& options,
                           const std::function<void(const analysis::LaunchBuffers&)>& visit) {
  std::uint64_t count = 0;
  for (const Process& process : capture.processes()) {
    options.selection.each_cursor(process, [&](const capture::Cursor& cursor) {
      visit({cursor, options.rules});
      ++count;
      return true;
    });
  }
  return count;
}

std::uint64_t each_selected(const Capture& capture, const Selection& selection,
                            const std::function<void(const Process&, const Launch&)>& visit) {
  std::uint64_t count = 0;
  for (const Process& process : capture.processes()) {
    selection.each_launch(process, [&](const Launch& launch) {
      visit(process, launch);
      ++count;
    });
  }
  return count;
}

std::string_view ending(const Process& process) {
  if (process.complete()) return "complete";
  if (process.damage()) return "damaged";
  if (process.log_is_cut_short()) return "the log is cut short, and later launches are not in it";
  return process.running()        ? "still running"
         : process.write_failed() ? "could not be written in full"
                                  : "ended abruptly";
}

std::string module_heading(const capture::Origin& origin) {
  const std::optional<std::string>& module = origin.site.module;
  if (!module) return {};
  return fmt::format("{}{}{}", module->empty() ? "the model" : *module,
                     origin.site.backward.empty() ? "" : ", backward",
                     origin.iteration ? fmt::format(", iteration {}", *origin.iteration) : "");
}

void print_summary(const Capture& capture) {
  print_line(fmt::format("capture     {}: format {}, {}, {}", capture.folder().string(), capture.manifest().format,
                         capture.complete() ? "complete" : "incomplete",
                         format_size(capture::stored_size(capture.folder()))));
  if (!capture.manifest().command.empty()) print_line("command     " + shell_line(capture.manifest().command));
  for (const std::string& why : capture.unrecorded()) print_line("unrecorded  " + why);
  for (const Process& process : capture.processes()) {
    const capture::ProcessInfo& info = process.info();
    print_line(fmt::format("process {:<3} {} seen, {} recorded; {}", process.number(),
                           counted(process.index().seen, "launch"), process.index().recorded, ending(process)));
    if (info.rank)
      print_line(fmt::format("            rank {}{}", *info.rank, info.host.empty() ? "" : " on " + info.host));
    if (info.command != capture.manifest().command) print_line("            " + shell_line(info.command));
    print_line(fmt::format("            --state {} --scope {}{}{}", name_of(info.state), name_of(info.scope),
                           info.selection.empty() ? "" : " ", shell_line(info.selection)));
    for (const auto& [id, context] : process.contexts())
      print_line(fmt::format("            {} (sm_{}), {}", context.name, context.architecture,
                             info.imported.empty() ? "driver for CUDA " + cuda_version_text(info.driver_version)
                                                   : "imported from " + info.imported));
    if (const auto& watch = process.index().watch)
      print_line(fmt::format("            --on {}: watched {}, and {}", capture::events_text(info.on, ","),
                             watch->watched, watch->caught ? catch_headline(process) : "caught nothing"));
    if (const auto& watch = process.index().watch; watch && watch->doubtful)
      print_line("            " + doubts_text(*watch->doubtful));
    if (info.extracted) print_line("            extracted: each launch has only the memory that it needs");
    if (info.scope == capture::Scope::reachable && !info.extracted)
      print_line(fmt::format("            {} audited by full scans", counted(process.index().audited, "launch")));
    for (const capture::Note& note : process.notes()) print_line("            note: " + note.text);
  }
}

Json watch_json(const std::optional<capture::Watch>& watch) {
  Json object = encode(watch);
  if (watch) object.update({{"cut_short", watch->cut_short.has_value()}, {"caught", encode(watch->caught)}});
  return object;
}

Json process_json(const Process& process) {
  const capture::ProcessInfo& info = process.info();
  Json contexts = Json::array();
  for (const auto& [id, context] : process.contexts()) contexts.push_back(encode(context));
  Json notes = Json::array();
  Json unsupported = Json::array();
  Json strays = Json::array();
  for (const capture::Note& note : process.notes()) {
    notes.push_back(note.text);
    if (!note.unsupported_call.empty()) unsupported.push_back(note.unsupported_call);
    if (!note.unattributed) continue;
    strays.push_back(encode(*note.unattributed));
    strays.back()["next_launch"] = note.next_launch;
  }
  return {{"number", process.number()},
          {"complete", process.complete()},
          {"seen", process.index().seen},
          {"recorded", process.index().recorded},
          {"rank", encode(info.rank)},
          {"host", info.host},
          {"pid", info.pid},
          {"command", info.command},
          {"environment", info.environment},
          {"driver", cuda_version_text(info.driver_version)},
          {"extracted", info.extracted.value_or(false)},
          {"imported", text_or_null(info.imported)},
          {"libraries", process.libraries()},
          {"state", name_of(info.state)},
          {"scope", name_of(info.scope)},
          {"selection", info.selection},
          {"on", encode(info.on)},
          {"watch", watch_json(process.index().watch)},
          {"contexts", contexts},
          {"notes", notes},
          {"ordered",
           std::ranges::any_of(process.notes(), [](const capture::Note& note) { return note.ordered.has_value(); })},
          {"audited", process.index().audited},
          {"strays", strays},
          {"unsupported", unsupported}};
}

}  // namespace

std::uint64_t print_capture(const Capture& capture, const ShowOptions& options) {
  if (bool is_first = true; wants_details(options))
    return each_in_full(capture, options, [&](const analysis::LaunchBuffers& buffers) {
      if (!std::exchange(is_first, false)) print_line("");
      const bool is_brief = !options.details && !buffers.cursor().launch().tensors.empty();
      for (const std::string& line : (is_brief ? brief_lines : launch_lines)(buffers)) print_line(line);
      if (is_brief) print_line("--details adds its arguments, geometry and changes");
    });

  print_summary(capture);
  constexpr std::string_view kRow = "{:<9} {:<12} {:<9} {:<6} {}{}";
  KernelNames names;
  bool has_header = false;
  std::string heading;
  return each_selected(capture, options.selection, [&](const Process& process, const Launch& launch) {
    if (!std::exchange(has_header, true)) {
      print_line("");
      print_line(fmt::format(kRow, "LAUNCH", "GRID", "BLOCK", "STREAM", "KERNEL", ""));
    }
    capture::Origin origin = origin_of(process, launch);
    if (std::string own = module_heading(origin); own != heading) {
      heading = std::move(own);
      print_line(heading.empty() ? "outside any module" : heading);
    }
    if (origin.site.module) std::tie(origin.site.module, origin.iteration) = std::pair{std::nullopt, std::nullopt};
    std::string remarks;
    for (const std::string& remark :
         {site_text(origin), graph_text(launch),
          launch.caught ? "caught: " + std::string{name_of(launch.caught->event)} : launch_problem(launch)})
      if (!remark.empty()) remarks += "  [" + remark + "]";
    print_line(fmt::format(kRow, to_string({process.number(), launch.number}), dimensions_text(launch.grid),
                           dimensions_text(launch.block), launch.stream, names.of(process.kernel(launch).symbol).brief,
                           remarks));
  });
}

std::uint64_t print_capture_json(const Capture& capture, const ShowOptions& options,
                                 const std::optional<std::string>& damage, const Json& more) {
  Json processes = Json::array();
  for (const Process& process : capture.processes()) processes.push_back(process_json(process));
  Json head{{"format", capture.manifest().format},
            {"complete", capture.complete() && !damage},
            {"error", encode(damage)},
            {"unrecorded", capture.unrecorded()},
            {"command", capture.manifest().command},
            {"processes", processes},
            {"summary", {{"seen", capture.total(&Index::seen)}, {"recorded", capture.total(&Index::recorded)}}}};
  head.update(more);
  LaunchListWriter list{head};
  KernelNames names;
  if (!wants_details(options))
    return each_selected(capture, options.selection, [&](const Process& process, const Launch& launch) {
      list.add(launch_json(names, process, launch));
    });
  return each_in_full(capture, options, [&](const analysis::LaunchBuffers& buffers) {
    Json object = launch_json(names, buffers.cursor().process(), buffers.cursor().launch());
    object.update(launch_details_json(buffers));
    list.add(object);
  });
}

}  // namespace reprise::report
