#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "cli/new_folder.hpp"
#include "cli/rule_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/text.hpp"
#include "report/verbs/launch_export.hpp"

namespace reprise::cli {

int export_verb(const Words& words) {
  std::string source;
  Words ranges;
  std::string output;
  capture::LaunchFilter filter;
  std::string max_size = "1G";
  RuleOptions rule_options;
  bool whole = false;
  bool json = false;
  CommandLine line{"export", "Write a launch's buffers as .npy, its code, and the launch as JSON. Needs no GPU.",
                   R"(Examples:
  reprise export capture.reprise 17 -o launch17
  reprise export bug.reprise failed -o bug --dtype 0=bf16)"};
  line.required("CAPTURE", source, kCaptureHelp);
  line.remaining("LAUNCH", ranges, "17, 2:17 for process 2, or failed; none, if there is only one");
  line.option("-o,--output", "DIR", output, "The folder to write");
  add_filter(line, filter);
  line.option("--max-size", "SIZE", max_size, "The most to take of each buffer (1G)");
  line.flag("--whole", whole,
            "Write flat arrays, up to the next argument's pointer or the end of\nthe block or allocation, though that "
            "may take in other buffers");
  rule_options.add_types(line);
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  if (output.empty()) fail("name the folder to write with -o");
  const std::uint64_t most_bytes = in_option("--max-size", parse_size, max_size);
  const analysis::Rules rules{rule_options.read()};
  const capture::Capture capture{source};
  capture::resolve_failed(capture, ranges);
  capture::name_only_launch(capture, filter, ranges);
  Json report = rule_options.report_unused(rules, {&capture});
  const NewFolder folder{output};
  Words files;
  capture::Selection{ranges, filter}.with_one_launch(capture, [&](const capture::Cursor& cursor) {
    const analysis::LaunchBuffers buffers{cursor, rules};
    if (capture.is_of_checkpoints())
      fail(
          "only a forward replay gives that launch's bytes; type 'reprise extract {} {} -o launch.reprise', and export "
          "that",
          shell_word(path_argument(source)), ranges[0]);
    if (!buffers.has_bytes())
      fail("that launch has no stored bytes: {}",
           cursor.launch().skip_reason.empty() ? "record it with --state full" : cursor.launch().skip_reason);
    files = report::export_launch(buffers, folder.draft(), most_bytes, whole);
  });
  folder.publish();
  report.update({{"output", output}, {"files", files}});
  if (json) fmt::print("{}\n", json_text(report));
  for (const std::string& file : json ? Words{} : files) describe::print_line((fs::path{output} / file).string());
  return 0;
}

}  // namespace reprise::cli
