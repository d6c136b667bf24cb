#include <sys/personality.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "capture/read/selection.hpp"
#include "cli/capture_folder.hpp"
#include "cli/program.hpp"
#include "cli/rule_options.hpp"
#include "cli/spool_reader.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/flight_summary.hpp"
#include "describe/record_summary.hpp"
#include "options/observer_file.hpp"

namespace reprise::cli {
namespace {

using options::RecordOptions;

constexpr const char* kPreloadName = "libreprise-preload.so";

struct Option {
  std::string name;
  std::string placeholder;  // empty for a flag
  std::string help;
  std::string value{};
  bool is_set = false;
};

// Options reach the preload library as variables, so they are set as such and then read back as it will read them.
std::optional<RecordOptions> parse_options(const Words& words, Words& program) {
  std::vector<Option> options{
      {"output", "CAPTURE",
       "The folder to write (capture.reprise). %h, %p, %t and %q{VAR}\nstand for host, process id, time and a "
       "variable"},
      {"kernel", "REGEX", kKernelHelp},
      {"module", "REGEX", kModuleHelp},
      {"operator", "REGEX", kOperatorHelp},
      {"at", "FILE:LINE", kAtHelp},
      {"nvtx", "REGEX", "Only launches inside an NVTX range whose name matches"},
      {"skip", "N", "Pass over the first N launches that match"},
      {"count", "N", "Record at most N launches"},
      {"profiler-range", "", "Only between cudaProfilerStart and cudaProfilerStop"},
      {"paused", "", "Record nothing until 'reprise trigger'"},
      {"on", "EVENTS",
       "Keep only the latest work, and write the guilty launch at the first\nfault, nan, inf, hang, error or trigger; "
       "name several with commas"},
      {"keep", "N", "How many launches --on keeps; it implies --state full (32)"},
      {"rules", "FILE", "Kernels that --on nan and inf ignore, and types, in JSON"},
      {"split-graphs", "", "Run every graph node by node, so that --on fault and hang name the node"},
      {"stacks", "", "Add the host's call stack of each launch, allocation and free"},
      {"no-framework", "",
       "Leave Python, PyTorch, JAX and Kokkos alone; launches then have no\nline, operator, module or tensors"},
      {"observer", "FILE", "A plug-in to call before and after each selected launch"},
      {"state", "LEVEL",
       "full: store bytes, to replay (default); digest: hashes, to diff;\ncheckpoint: memory now and then, to replay "
       "forward (default under\n--on); none: only the log"},
      {"checkpoint-every", "TIME",
       "The least time between checkpoints; 0 takes one at every wait\n(default: by what the last cost, and at least "
       "2s)"},
      {"scope", "SCOPE",
       "all: all tracked memory (default); reachable: what the arguments\nand module variables lead to"},
      {"max-size", "SIZE", "Past it, go on with --state none (default: half the free space)"},
      {"max-memory", "SIZE",
       "How much of the host's memory checkpoints may take under --on\n(default: as much as leaves a quarter of it "
       "free)"},
      {"timeout", "TIME", "How long a launch may run before it counts as hung (10s)"},
      {"hold", "TIME", "How long a launch may hold up other streams; then they overlap (500ms)"},
      {"rank", "LIST", "Only these ranks of a job, such as 0 or 0,4-7"},
      {"job", "NAME",
       "Share the capture with launchers on other hosts that give this\nname; mpirun and srun need none"},
      {"force", "", "Replace an existing capture, once this run has recorded something"},
      {"no-aslr", "", "Turn address randomisation off, for the same addresses in each run"},
      {"aslr", "", "Keep address randomisation on, which is the default"},
  };
  CommandLine line{"record", "Run a program, and save GPU memory before and after each kernel launch.", R"(Examples:
  reprise record -- ./my_program
  reprise record -o step.reprise --profiler-range -- python train.py
  reprise record --kernel attention --skip 10 --count 2 -- python serve.py
  reprise record --on fault,nan,hang,error -- python train.py
  reprise record --on nan --state full --module attention -- python train.py
  reprise record --on fault,hang --state none -- python serve.py
  srun reprise record -o /shared/run.reprise --rank 0-3 -- python train.py

Each option has a variable, such as REPRISE_MAX_SIZE for --max-size.
REPRISE_LOG=debug says what is hooked, tracked and skipped, and why.
The exit status is the program's; if that is 0, then 3 when nothing was recorded and 2 when the
capture could not be written. Under --on, it is 1 whenever a fault, nan, inf or hang was caught.)"};
  for (Option& option : options) {
    const std::string names = (option.name == "output" ? "-o,--" : "--") + option.name;
    if (option.placeholder.empty()) line.flag(names, option.is_set, option.help);
    if (!option.placeholder.empty()) line.option(names, option.placeholder, option.value, option.help);
  }
  line.program(program);
  if (!line.parse(words)) return std::nullopt;
  if (program.empty()) fail("no program was named; type 'reprise record -- PROGRAM [ARGS...]'");

  unsetenv(options::kRunVariable);
  for (const Option& option : options)
    if (option.is_set || !option.value.empty())
      setenv(options::option_variable(option.name).c_str(), option.is_set ? "1" : option.value.c_str(), 1);
  // An option outweighs the variable of its opposite.
  const auto is_given = [&](const char* name) { return std::ranges::find(options, name, &Option::name)->is_set; };
  if (is_given("aslr") && is_given("no-aslr")) fail("--aslr and --no-aslr are opposites; give one of them");
  if (is_given("aslr")) unsetenv(options::option_variable("no-aslr").c_str());
  RecordOptions parsed = RecordOptions::from_environment(true);
  // The program may change its folder.
  for (const auto& [option, file] : {std::pair{"rules", parsed.rules}, {"observer", parsed.observer}})
    if (!file.empty()) setenv(options::option_variable(option).c_str(), fs::absolute(file).c_str(), 1);
  return parsed;
}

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

ExitStatus summarise(const CaptureFolder& own, const RecordOptions& options, const analysis::Rules& rules) {
  const capture::Capture capture{own.written()};
  if (capture.processes().empty() && !options.rank.text().empty()) {
    if (own.is_one_ranks() && !options.rank.holds(capture::own_rank())) return ExitStatus::holds;
    tell_user(fmt::format("no process that used CUDA has a rank in --rank {}", options.rank.text()));
  }
  if (!capture.processes().empty()) RuleOptions{options.rules}.report_unused(rules, {&capture});
  for (const std::string& line : describe::record_summary(own.written(), capture.processes(), options)) tell_user(line);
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
ExitStatus finish_capture(CaptureFolder& own, const RecordOptions& options, const analysis::Rules& rules) {
  try {
    const CaptureFolder::Place place = own.leave();
    if (place == CaptureFolder::Place::last_so_far)
      tell_user(fmt::format("{} lacks some of the job's ranks so far; 'reprise show' lists those that it has",
                            own.written().string()));
    if (place != CaptureFolder::Place::last) return ExitStatus::holds;
    const ExitStatus status = summarise(own, options, rules);
    own.drop_if_empty();
    return status;
  } catch (const std::exception& error) {
    tell_user(error.what());
    return ExitStatus::error;
  }
}

}  // namespace

int record_verb(const Words& words) {
  Words program;
  const auto options = parse_options(words, program);
  if (!options) return 0;
  // Everything that can be refused is checked before anything is created.
  const fs::path executable = find_program(program[0]);
  const fs::path library = find_preload_library();
  const analysis::Rules rules{RuleOptions{options->rules}.read()};
  if (!options->observer.empty()) options::load_observer(options->observer);
  CaptureFolder folder{*options};

  const bool is_recorded = folder.open(program);
  std::optional<SpoolReader> spool;
  if (is_recorded && options->uses_spool()) open_spool(spool, folder, *options);
  const auto prepare = [&] {
    if (is_recorded) preload(library);
    if (is_recorded && !options->aslr) turn_off_address_randomisation();
  };
  const int wait_status = run_program(executable, program, prepare, [&] { spool ? spool->start() : void(); });
  if (spool) spool->finish(wait_status);
  const ExitStatus own_status = is_recorded ? finish_capture(folder, *options, rules) : ExitStatus::error;
  spool.reset();
  if (own_status == ExitStatus::finding) return status_code(own_status);
  const int program_status = pass_on_status(wait_status);
  return program_status != 0 ? program_status : status_code(own_status);
}

}  // namespace reprise::cli
