#include "base/log.hpp"
#include "cli/find_damage.hpp"
#include "cli/verbs.hpp"
#include "report/record_summary.hpp"
#include "report/show_report.hpp"

namespace reprise::cli {

int show_verb(const Words& words) {
  std::string folder;
  Words ranges;
  std::string kernel;
  bool verify = false;
  bool json = false;
  CommandLine line{"show", "List a capture's launches, or show one in full. Needs no GPU.", R"(Examples:
  reprise show capture.reprise
  reprise show capture.reprise 17
  reprise show capture.reprise --kernel 'gemm|softmax' --json
  reprise show capture.reprise --verify)"};
  line.required("CAPTURE", folder, "The folder that 'reprise record' wrote");
  line.remaining("LAUNCH", ranges, kLaunchHelp);
  line.option("--kernel", "REGEX", kernel, kKernelHelp);
  line.flag("--verify", verify, "Check every stored byte");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const capture::Selection selection{ranges, kernel};
  const capture::Capture capture{folder};
  if (!capture.damage()) selection.check_against(capture);
  const std::optional<std::string> damage = verify ? find_damage(capture) : capture.damage();
  const std::uint64_t shown =
      json ? report::print_capture_json(capture, selection, damage) : report::print_capture(capture, selection);
  std::fflush(stdout);
  if (damage) throw capture::Damage{*damage};
  if (verify)
    tell_user(capture.complete() ? "every stored byte is intact"
                                 : "what was stored is intact, but the capture is incomplete");
  if (shown == 0) tell_user("no recorded launch is selected; " + report::kernels_seen(capture.processes()));
  return status_code(shown == 0 || (verify && !capture.complete()) ? ExitStatus::inconclusive : ExitStatus::holds);
}

}  // namespace reprise::cli
