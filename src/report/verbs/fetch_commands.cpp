#include "report/verbs/fetch_commands.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"

namespace reprise::report {
namespace {

using Words = std::vector<std::string>;

// All but the program. `skip` counts among the launches that the process recorded.
std::string record_command(const capture::Capture& capture, std::uint32_t process, std::uint64_t skip,
                           std::uint64_t count, const std::string& output) {
  const capture::ProcessInfo& info = capture.find(process)->info();
  Words words{"reprise", "record", "-o", output};
  if (info.scope != capture::Scope::all) words.insert(words.end(), {"--scope", std::string{name_of(info.scope)}});
  for (std::size_t at = 0; at < info.selection.size();) {
    const std::string& option = info.selection[at++];
    const bool has_value = option != "--profiler-range" && option != "--paused" && at < info.selection.size();
    if (option == "--skip" && has_value) skip += parse_count(info.selection[at]);
    if (option != "--skip" && option != "--count" && option != "--rank")
      words.insert(words.end(), info.selection.begin() + at - 1, info.selection.begin() + at + has_value);
    at += has_value;
  }
  if (info.rank) words.insert(words.end(), {"--rank", std::to_string(*info.rank)});
  words.insert(words.end(), {"--skip", std::to_string(skip), "--count", std::to_string(count), "--"});
  return shell_line(words);
}

}  // namespace

Words fetch_commands(const diff::RunDiff& result, const capture::Capture& first, const capture::Capture& second,
                     bool is_for_sending) {
  const diff::LaunchDiff* launch = result.first_divergence();
  if (launch == nullptr) {
    const auto found = std::ranges::find(result.launches, true, &diff::LaunchDiff::needs_bytes);
    if (found != result.launches.end()) launch = &*found;
  }
  if (launch == nullptr || !launch->needs_bytes) return {};

  // Runs that select alike are lined up by their kernels, so both then get the same window.
  const std::array ordinals{launch->first.value().ordinal, launch->second.value().ordinal};
  const auto [lowest, highest] = std::ranges::minmax(ordinals);
  const bool select_alike =
      first.find(launch->process)->info().selection == second.find(launch->process)->info().selection;
  Words commands;
  Words outputs;
  for (const capture::Capture* capture : {&first, &second}) {
    outputs.push_back(capture == &first ? fmt::format("first-{}.reprise", launch->first.value().number)
                                        : fmt::format("second-{}.reprise", launch->second.value().number));
    commands.push_back(record_command(*capture, launch->process, select_alike ? lowest : ordinals.at(capture != &first),
                                      select_alike ? highest - lowest + 1 : 1, outputs.back()));
    commands.back() += is_for_sending ? " PROGRAM ARGS..." : " " + shell_line(capture->manifest().command);
  }
  commands.push_back("reprise diff " + shell_line(outputs));
  return commands;
}

}  // namespace reprise::report
