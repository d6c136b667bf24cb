#include <algorithm>

#include "cli/record/launcher.hpp"
#include "cli/verbs/verbs.hpp"

namespace reprise::cli {
namespace {

using options::RecordOptions;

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

int exit_code_of(const Recording& recording) {
  if (recording.status == ExitStatus::finding) return status_code(recording.status);
  const int program_status = pass_on_status(recording.wait_status);
  return program_status != 0 ? program_status : status_code(recording.status);
}

}  // namespace

int record_tests(const Words& program) {
  unsetenv(options::kRunVariable);
  if (RecordOptions::from_environment(true).state == capture::StateLevel::checkpoint) set_defaults_for_check();
  return exit_code_of(record_program(RecordOptions::from_environment(true), program, {.summarises = false}));
}

int record_verb(const Words& words) {
  Words program;
  const auto options = parse_options(words, program);
  return options ? exit_code_of(record_program(*options, program)) : 0;
}

}  // namespace reprise::cli
