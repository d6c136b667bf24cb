#include "base/quantity.hpp"
#include "cli/progress_bar.hpp"
#include "cli/replay_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "replay/check/check.hpp"
#include "replay/trace/sanitizer.hpp"
#include "report/verbs/findings_report.hpp"

namespace reprise::cli {
namespace {

// "2", "2:77", "2:3,5" or, as reports print it, "2:[3, 5]".
void parse_element(std::string_view text, replay::ElementQuery& query) {
  const std::size_t colon = text.find(':');
  query.argument = parse_index(text.substr(0, colon));
  if (colon == std::string_view::npos) return;
  std::string_view index = trimmed(text.substr(colon + 1));
  if (index.starts_with('[') && index.ends_with(']')) index = index.substr(1, index.size() - 2);
  for (std::size_t comma = 0; comma != std::string_view::npos; index.remove_prefix(comma + 1)) {
    comma = index.find(',');
    query.index.push_back(parse_count(index.substr(0, comma)));
  }
}

}  // namespace

int why_verb(const Words& words) {
  ReplayRequest request;
  std::string launch;
  std::string element;
  std::string depth = "32";
  CommandLine line{
      "why", "Say which thread wrote an element and from which inputs, and so on back to where the value came from.",
      R"(Examples:
  reprise why capture.reprise 103
  reprise why capture.reprise 103 0:17
  reprise why capture.reprise failed 2:5,17

Without an element, it takes the first NaN that the launch wrote, or else the first element.
It needs NVIDIA's Sanitizer API, as 'reprise check' does.
The exit status is 0 if the chain gets to the value's origin, and 3 if it ends before.)"};
  line.required("CAPTURE", request.folder, kCaptureHelp);
  line.required("LAUNCH", launch, "17, 2:17 for process 2, or failed");
  line.optional("ARGUMENT[:ELEMENT]", element, "An argument's number, from 0, and an index such as 77 or 5,17");
  line.option("--depth", "N", depth, "The most steps to go back (32)");
  request.rules.add_types(line);
  line.option("--timeout", "TIME", request.timeout, kTimeoutHelp);
  line.option("--device", "N", request.device, kDeviceHelp);
  line.flag("--json", request.json, kJsonHelp);
  if (!line.parse(words)) return 0;

  replay::ElementQuery query{.most_links = in_option("--depth", parse_index, depth)};
  if (query.most_links == 0) fail("--depth: 0 would show nothing; type 1 or more");
  if (!element.empty())
    in_option(
        "ARGUMENT[:ELEMENT]", [&](const std::string& text) { parse_element(text, query); }, element);
  request.ranges = {launch};
  replay::ReplayOptions options = request.options();
  const capture::Capture capture{request.folder};
  if (const auto damage = capture.damage()) throw capture::Damage{*damage};
  resolve_failed(capture, options);
  const capture::Selection selection{options.ranges, {}};
  selection.check_against(capture);
  if (!selection.names_one_launch()) fail("why takes one launch; name it by its number");
  const capture::Process& process = *capture.find(selection.ranges()[0].process);
  if (!stores_bytes(process.info().state))
    fail("--state {} keeps no memory; record again with --state checkpoint or full", name_of(process.info().state));
  query.launch = selection.ranges()[0].first;

  results::Chain chain{
      .end = fmt::format("this needs NVIDIA's Sanitizer API, which was not found; {}", replay::kSanitizerRemedy)};
  if (replay::find_sanitizer(options.worker_executable)) {
    ProgressBar bar{"replaying"};
    chain = replay::trace_back(process, query, options, std::bind_front(&ProgressBar::update, &bar));
  }
  request.json ? report::print_chain_json(chain) : report::print_chain(chain);
  return status_code(chain.is_complete ? ExitStatus::holds : ExitStatus::inconclusive);
}

}  // namespace reprise::cli
