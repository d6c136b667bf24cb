#include "report/verbs/extract_report.hpp"

#include "base/quantity.hpp"
#include "report/text.hpp"

namespace reprise::report {

void print_extraction(const results::ExtractResult& result, const fs::path& output, const std::string& next,
                      bool is_standalone) {
  KernelNames names;
  results::ExtractedLaunch all;
  std::uint64_t kept = 0;
  for (const results::ExtractedLaunch& launch : result.launches) {
    if (!launch.problem.empty()) continue;
    print_line(fmt::format("kept  {} {}: {}, on {} of the {} that was live, after {}", to_string(launch.id),
                           names.of(launch.symbol).brief, name_of(launch.verdict), format_size(launch.input_bytes),
                           format_size(launch.live_bytes), counted(launch.experiments, "experiment")));
    if (launch.keeps_neighbours)
      print_indented({"it does not do the same with its own tensors alone, so those beside them are kept too"});
    ++kept;
    all.input_bytes += launch.input_bytes;
    all.output_bytes += launch.output_bytes;
    all.ran_out_of_time |= launch.ran_out_of_time;
  }
  for (const results::ExtractedLaunch& launch : result.launches)
    if (!launch.problem.empty())
      print_line(
          fmt::format("left out  {} {}: {}", to_string(launch.id), names.of(launch.symbol).brief, launch.problem));
  if (result.size == 0) return print_line("Nothing was written.");
  print_line(fmt::format("Wrote {} ({}) with {}, and proved it by a replay.", output.string(), format_size(result.size),
                         counted(kept, "launch")));
  if (all.ran_out_of_time) print_line("The time ran out; a larger --budget may make it smaller.");
  print_line(
      fmt::format("It holds {} of the GPU's memory from before and {} from after, which may be model weights or users' "
                  "data, and the code of each kernel's module.",
                  format_size(all.input_bytes), format_size(all.output_bytes)));
  if (!is_standalone)
    print_line("It also holds CUDA's environment variables, but not the command line or the host's name.");
  print_line("next: " + next);
}

void print_extraction_json(const results::ExtractResult& result, const fs::path& output) {
  const auto kept = std::ranges::count(result.launches, "", &results::ExtractedLaunch::problem);
  LaunchListWriter list{{{"summary", {{"kept", kept}, {"left_out", result.launches.size() - kept}}},
                         {"output", result.size == 0 ? Json{} : Json(output.string())},
                         {"size", result.size}}};
  KernelNames names;
  for (const results::ExtractedLaunch& launch : result.launches) {
    Json object = names.identify(launch.id, launch.symbol);
    object.update({{"kept", launch.problem.empty()},
                   {"reason", text_or_null(launch.problem)},
                   {"verdict", name_of(launch.verdict)},
                   {"allocations", launch.allocations},
                   {"input_bytes", launch.input_bytes},
                   {"output_bytes", launch.output_bytes},
                   {"live_bytes", launch.live_bytes},
                   {"experiments", launch.experiments},
                   {"keeps_neighbours", launch.keeps_neighbours},
                   {"out_of_time", launch.ran_out_of_time}});
    list.add(object);
  }
}

}  // namespace reprise::report
