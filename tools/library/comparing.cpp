// capture_abi.h: replay and diff.

#include <dlfcn.h>

#include <cmath>

#include "describe/text.hpp"
#include "library/boundary.hpp"
#include "library/checks.hpp"
#include "report/verbs/diff_report.hpp"
#include "report/verbs/replay_report.hpp"

using namespace reprise;
using library::guarded;
using library::text_or_empty;

struct RepriseReport {
  RepriseReport(const report::CheckReport& check, ExitStatus verdict) : status{verdict}, summary{check.headline} {
    for (const std::string& note : check.notes) summary += '\n' + note;
    for (const report::CheckedLaunch& launch : check.launches) {
      describe::Lines lines = describe::difference_lines(launch.differences, check.sides);
      describe::extend(lines, launch.explanation);
      std::string& text = details.emplace_back(launch.reason);
      for (const std::string& line : lines) text += "\n    " + line;
      findings.push_back({sizeof(RepriseFinding), launch.id.process, launch.id.number,
                          names.of(launch.symbol).full.c_str(), launch.status.data(), text.c_str()});
    }
  }

  ExitStatus status;
  std::string summary;
  describe::KernelNames names;
  std::deque<std::string> details;
  std::vector<RepriseFinding> findings;
};

namespace {

void ignore_progress(std::string_view /*stage*/, std::uint64_t /*done*/, std::uint64_t /*total*/) {}

// An older program knows fewer members, which keep their defaults. A newer one may know more, if it does not use them.
RepriseOptions whole(const RepriseOptions* given) {
  constexpr std::size_t kFirstSize = offsetof(RepriseOptions, command) + sizeof(RepriseOptions::command);
  RepriseOptions options{};
  if (given == nullptr) return options;
  if (given->struct_size < kFirstSize) fail("the options have no size; set struct_size to sizeof(RepriseOptions)");
  const ByteView bytes{reinterpret_cast<const std::byte*>(given), given->struct_size};
  const std::size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte byte) { return byte != std::byte{}; }))
    fail("this program uses an option that libreprise {} lacks; upgrade the library", REPRISE_VERSION);
  std::memcpy(&options, given, known);
  return options;
}

std::vector<std::string> files_of(const RepriseOptions& options) {
  return {options.files, options.files + options.file_count};
}

std::vector<analysis::Rule> rules_of(const RepriseOptions& options) {
  for (const double amount : {options.rtol, options.atol})
    if (!std::isfinite(amount) || amount < 0) fail("{} is not a tolerance; give a number of 0 or more", amount);
  std::vector<analysis::Rule> rules;
  if (options.rtol != 0 || options.atol != 0 || options.ulp != 0)
    rules.push_back({.rtol = options.rtol, .atol = options.atol, .ulp = options.ulp});
  if (const std::string file = text_or_empty(options.rules); !file.empty())
    std::ranges::move(analysis::read_rules(file), std::back_inserter(rules));
  return rules;
}

fs::path command_of(const RepriseOptions& options) {
  if (!text_or_empty(options.command).empty()) return options.command;
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&command_of), &library);
  std::error_code ignored;
  return fs::weakly_canonical(library.dli_fname, ignored).parent_path().parent_path() / "bin" / "reprise";
}

}  // namespace

RepriseReport* reprise_replay(const RepriseCapture* capture, const RepriseOptions* options) {
  return guarded<RepriseReport*>(nullptr, [&] {
    const RepriseOptions given = whole(options);
    replay::ReplayOptions wanted;
    wanted.ranges = library::words_of(given.launches);
    wanted.filter.kernel = text_or_empty(given.kernel);
    wanted.settings.rules = rules_of(given);
    wanted.settings.repeat = std::max(given.repeat, 1U);
    wanted.settings.new_files = library::new_code_files(files_of(given));
    wanted.device = given.device;
    if (given.timeout_ms != 0)
      wanted.timeout = std::chrono::milliseconds{std::min<std::uint64_t>(given.timeout_ms, INT32_MAX)};
    wanted.worker_executable = command_of(given);
    if (text_or_empty(given.command).empty() && !fs::exists(wanted.worker_executable))
      fail("replay needs the reprise command as {}; install it with the library, or name it in the options",
           wanted.worker_executable.string());
    const bool allow_skipped = given.allow_skipped != 0;
    const results::ReplayResult result =
        library::check_replay(capture->capture, wanted, allow_skipped, ignore_progress);
    return new RepriseReport{report::replay_check(result), result.exit_status(allow_skipped)};
  });
}

RepriseReport* reprise_diff(const RepriseCapture* first, const RepriseCapture* second, const RepriseOptions* options) {
  return guarded<RepriseReport*>(nullptr, [&] {
    const RepriseOptions given = whole(options);
    if (!library::words_of(given.launches).empty()) fail("a diff takes no launches; select by kernel");
    std::deque<capture::Capture> good_runs;
    for (const std::string& folder : files_of(given)) good_runs.emplace_back(folder);
    const bool allow_skipped = given.allow_skipped != 0;
    const diff::RunDiff result = library::check_diff(first->capture, second->capture, {text_or_empty(given.kernel)},
                                                     analysis::Rules{rules_of(given)}, good_runs, true, allow_skipped,
                                                     command_of(given), ignore_progress);
    return new RepriseReport{report::diff_check(result, {}), result.exit_status(allow_skipped)};
  });
}

void reprise_close_report(RepriseReport* report) { delete report; }
int reprise_status(const RepriseReport* report) { return static_cast<int>(report->status); }
const char* reprise_summary(const RepriseReport* report) { return report->summary.c_str(); }

const RepriseFinding* reprise_finding(const RepriseReport* report, size_t index) {
  return index < report->findings.size() ? &report->findings[index] : nullptr;
}
