#include "cli/record/launcher.hpp"

#include <sys/personality.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "capture/read/selection.hpp"
#include "cli/record/capture_folder.hpp"
#include "cli/record/spool_reader.hpp"
#include "cli/rule_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/flight_summary.hpp"
#include "describe/record_summary.hpp"
#include "options/observer_file.hpp"
#include "replay/check/check.hpp"
#include "report/verbs/findings_report.hpp"

namespace reprise::cli {
namespace {

using options::RecordOptions;

constexpr const char* kPreloadName = "libreprise-preload.so";

void append_to_variable(const char* variable, const std::string& entry) {
  const char* existing = std::getenv(variable);
  setenv(variable, (existing != nullptr && *existing != '\0' ? existing + (":" + entry) : entry).c_str(), 1);
}

fs::path find_preload_library() {
  const fs::path prefix = own_executable().parent_path().parent_path();
  // A wheel has it in libexec, since 'pip install --target' drops a lib folder.
  fs::path library = prefix / "libexec" / kPreloadName;
  if (!fs::exists(library)) library = prefix / "lib" / kPreloadName;
  if (!fs::exists(library)) fail("{} is missing; keep the lib folder beside the bin folder", library.string());
  if (library.string().find_first_of(":;") != std::string::npos)
    fail("{} cannot be preloaded from a path with a colon or semicolon; move it", library.string());
  return library;
}

// Last in the list, so that other interposers see the program's calls as they always do.
void preload(const fs::path& library) {
  // LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) append_to_variable("LD_LIBRARY_PATH", library.parent_path());
  append_to_variable("LD_PRELOAD", has_space ? library.filename() : library);
}

// A program then gets the same device addresses in every run. Containers often forbid it, and nothing depends on it.
void turn_off_address_randomisation() {
  constexpr unsigned long kQuery = 0xffffffff;
  personality(personality(kQuery) | ADDR_NO_RANDOMIZE);
}

void open_spool(std::optional<SpoolReader>& spool, const CaptureFolder& folder, const RecordOptions& options) {
  try {
    spool.emplace(folder.written(), options);
  } catch (const std::exception& error) {
    fail("there is no place for checkpoints: {}; set TMPDIR, or watch without inputs under --state none", error.what());
  }
}

// The thread and the line of a fault or a hang that --on has caught take a replay of that launch.
describe::Lines place_of_failure(const capture::Capture& capture, const RecordOptions& options) {
  const capture::Process* catcher = capture::first_to_catch(capture.processes());
  const auto launch = catcher != nullptr ? capture::caught_launch(*catcher) : std::nullopt;
  if (!launch || !launch->before || !launch->caught || is_in_values(launch->caught->event)) return {};
  // An assert names its own thread and line.
  if (launch->caught->details.at(0).ends_with("CUDA_ERROR_ASSERT")) return {};
  replay::ReplayOptions replay;
  replay.device = catcher->context(*launch).device;
  replay.timeout = options.timeout;
  replay.worker_executable = own_executable();
  const bool is_hang = launch->caught->event == capture::Event::hang;
  const auto finding = replay::locate_failure(*catcher, launch->number, is_hang, replay);
  if (!finding) return {};
  describe::Lines lines = report::access_lines(finding->side.access.value());
  describe::extend(lines, finding->details);
  for (std::string& line : lines)
    line = (&line == lines.data() ? (is_hang ? "  spins       " : "  faults      ") : std::string(14, ' ')) +
           printable(line);
  return lines;
}

ExitStatus summarise(const CaptureFolder& own, const RecordOptions& options, const analysis::Rules& rules) {
  const capture::Capture capture{own.written()};
  if (capture.processes().empty() && !options.rank.text().empty()) {
    if (own.is_one_ranks() && !options.rank.holds(capture::own_rank())) return ExitStatus::holds;
    tell_user(fmt::format("no process that used CUDA has a rank in --rank {}", options.rank.text()));
  }
  if (!capture.processes().empty()) RuleOptions{options.rules}.report_unused(rules, {&capture});
  describe::Lines summary = describe::record_summary(own.written(), capture.processes(), options);
  const describe::Lines place = place_of_failure(capture, options);
  const auto next = std::ranges::find_if(summary, [](const std::string& line) { return line.starts_with("next: "); });
  summary.insert(next, place.begin(), place.end());
  for (const std::string& line : summary) tell_user(line);
  if (!capture.unrecorded().empty())
    tell_user(
        fmt::format("{} ran unrecorded; 'reprise show' says why", counted(capture.unrecorded().size(), "process")));
  if (const auto damage = capture.damage()) throw capture::Damage{*damage};
  if (std::ranges::any_of(capture.processes(), &capture::Process::write_failed)) return ExitStatus::error;
  if (const capture::Process* catcher = capture::first_to_catch(capture.processes()))
    return is_finding(catcher->index().watch.value().caught.value()) ? ExitStatus::finding : ExitStatus::holds;
  if (!options.on.empty())
    return describe::watch_was_conclusive(capture.processes()) ? ExitStatus::holds : ExitStatus::inconclusive;
  return capture.holds_results() ? ExitStatus::holds : ExitStatus::inconclusive;
}

// Of a job's launchers, the last speaks for all. A status from any other would make mpirun stop the ranks still
// running.
ExitStatus finish_capture(CaptureFolder& own, const RecordOptions& options, const analysis::Rules& rules,
                          bool summarises) {
  try {
    const CaptureFolder::Place place = own.leave();
    if (place == CaptureFolder::Place::last_so_far)
      tell_user(fmt::format("{} lacks some of the job's ranks so far; 'reprise show' lists those that it has",
                            own.written().string()));
    if (place != CaptureFolder::Place::last) return ExitStatus::holds;
    if (!summarises) return ExitStatus::holds;
    const ExitStatus status = summarise(own, options, rules);
    own.drop_if_empty();
    return status;
  } catch (const std::exception& error) {
    tell_user(error.what());
    return ExitStatus::error;
  }
}

}  // namespace

Recording record_program(const RecordOptions& options, const Words& program, LauncherOutput output) {
  // Everything that can be refused is checked before anything is created.
  const fs::path executable = find_program(program[0]);
  const fs::path library = find_preload_library();
  const analysis::Rules rules{RuleOptions{options.rules}.read()};
  if (!options.observer.empty()) options::load_observer(options.observer);
  CaptureFolder folder{options};

  const bool is_recorded = folder.open(program);
  std::optional<SpoolReader> spool;
  if (is_recorded && options.uses_spool()) open_spool(spool, folder, options);
  const auto prepare = [&] {
    if (is_recorded) preload(library);
    if (is_recorded && !options.aslr) turn_off_address_randomisation();
    if (output.prints_to_error) dup2(STDERR_FILENO, STDOUT_FILENO);
  };
  const int wait_status = run_program(executable, program, prepare, [&] { spool ? spool->start() : void(); });
  if (spool) spool->finish(wait_status);
  const ExitStatus status = is_recorded ? finish_capture(folder, options, rules, output.summarises) : ExitStatus::error;
  return {wait_status, status, folder.written()};
}

}  // namespace reprise::cli
