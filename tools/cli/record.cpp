#include <sys/personality.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "capture/process_writer.hpp"
#include "capture/record_options.hpp"
#include "cli/program.hpp"
#include "cli/verbs.hpp"
#include "report/record_summary.hpp"

namespace reprise::cli {
namespace {

using capture::RecordOptions;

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
      {"skip", "N", "Pass over the first N launches that match"},
      {"count", "N", "Record at most N launches"},
      {"profiler-range", "", "Only between cudaProfilerStart and cudaProfilerStop"},
      {"state", "LEVEL",
       "full: store bytes, to replay (default); digest: hashes, to diff;\nnone: only the log of calls"},
      {"scope", "SCOPE",
       "all: all tracked memory (default); reachable: what the arguments\nand module variables lead to"},
      {"max-size", "SIZE", "Past it, go on with --state none (default: leave the disk room)"},
      {"timeout", "TIME", "How long a launch may hold up other work (10s)"},
      {"force", "", "Replace an existing capture"},
      {"aslr", "", "Keep address randomisation on, as a server should"},
  };
  CommandLine line{"record", "Run a program, and save GPU memory before and after each kernel launch.", R"(Examples:
  reprise record -- ./my_program
  reprise record -o step.reprise --profiler-range -- python train.py
  reprise record --kernel attention --skip 10 --count 2 -- python serve.py

Each option has a variable, such as REPRISE_MAX_SIZE for --max-size.
The exit status is the program's; if that is 0, then 3 when nothing was recorded and 2 when the
capture could not be written.)"};
  for (Option& option : options) {
    const std::string names = (option.name == "output" ? "-o,--" : "--") + option.name;
    if (option.placeholder.empty()) line.flag(names, option.is_set, option.help);
    if (!option.placeholder.empty()) line.option(names, option.placeholder, option.value, option.help);
  }
  line.program(program);
  if (!line.parse(words)) return std::nullopt;
  if (program.empty()) fail("no program was named; type 'reprise record -- PROGRAM [ARGS...]'");

  unsetenv(capture::kRunVariable);
  for (const Option& option : options)
    if (option.is_set || !option.value.empty())
      setenv(capture::option_variable(option.name).c_str(), option.is_set ? "1" : option.value.c_str(), 1);
  return RecordOptions::from_environment();
}

void append_to_variable(const char* variable, const std::string& entry) {
  const char* existing = std::getenv(variable);
  setenv(variable, (existing != nullptr && *existing != '\0' ? existing + (":" + entry) : entry).c_str(), 1);
}

fs::path find_preload_library() {
  fs::path library = own_executable().parent_path().parent_path() / "lib" / "libreprise-preload.so";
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

// Deletes only what reprise wrote.
void make_way(const fs::path& folder, bool force) {
  std::error_code error;
  if (!fs::exists(folder, error) || (fs::is_directory(folder) && fs::is_empty(folder, error))) return;
  const auto is_ours = [](const fs::directory_entry& entry) {
    return capture::is_capture_entry(entry.path().filename());
  };
  if (!fs::is_directory(folder) || !std::ranges::all_of(fs::directory_iterator{folder}, is_ours) ||
      !capture::has_manifest(folder))
    fail("{} exists, and is not a capture or holds other files too; name another with -o", folder.string());
  if (!force) fail("{} exists; add --force to replace it, or name another with -o", folder.string());
  for (std::uint32_t number = 0; fs::exists(capture::ProcessFiles{folder, number}.folder()); ++number)
    if (capture::is_being_written({folder, number}))
      fail("{} is being recorded by a running program; stop it, or name another with -o", folder.string());
  for (const fs::directory_entry& entry : std::vector<fs::directory_entry>{fs::directory_iterator{folder}, {}})
    fs::remove_all(entry);
}

bool create_capture(const fs::path& folder, const Words& program) {
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  const std::string run = fmt::format("{}:{}:{}", capture::host_name(), getpid(), now);
  try {
    if (!capture::create_or_join(folder, capture::new_manifest(run, program))) fail("{} is in use", folder.string());
  } catch (const std::exception& error) {
    tell_user(fmt::format("the program runs unrecorded: {}; name a folder that can be written with -o", error.what()));
    return false;
  }
  setenv(capture::kRunVariable, run.c_str(), 1);
  setenv(capture::option_variable("output").c_str(), fs::absolute(folder).c_str(), 1);
  return true;
}

// A program then gets the same device addresses in every run. Containers often forbid it, and nothing depends on it.
void turn_off_address_randomisation() {
  constexpr unsigned long kQuery = 0xffffffff;
  personality(personality(kQuery) | ADDR_NO_RANDOMIZE);
}

ExitStatus summarise(const fs::path& folder, capture::StateLevel state) {
  try {
    const capture::Capture capture{folder};
    for (const std::string& line : report::record_summary(folder, capture.processes())) tell_user(line);
    if (!capture.unrecorded().empty() && !capture.processes().empty())
      tell_user(
          fmt::format("{} ran unrecorded; 'reprise show' says why", counted(capture.unrecorded().size(), "process")));
    if (const auto damage = capture.damage()) throw capture::Damage{*damage};
    if (std::ranges::any_of(capture.processes(), &capture::Process::write_failed)) return ExitStatus::error;
    const auto wanted = state == capture::StateLevel::none ? &capture::Index::recorded : &capture::Index::comparable;
    return capture.total(wanted) == 0 ? ExitStatus::inconclusive : ExitStatus::holds;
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
  // Everything that can be refused is checked before an old capture is deleted.
  const fs::path executable = find_program(program[0]);
  const fs::path library = find_preload_library();
  const fs::path folder = capture::expand_output(options->output, getpid(), std::time(nullptr));
  make_way(folder, options->force);

  const bool is_recorded = create_capture(folder, program);
  if (is_recorded) preload(library);
  if (is_recorded && !options->aslr) turn_off_address_randomisation();
  const int wait_status = run_program(executable, program);
  const ExitStatus own_status = is_recorded ? summarise(folder, options->state) : ExitStatus::error;
  const int program_status = pass_on_status(wait_status);
  return program_status != 0 ? program_status : status_code(own_status);
}

}  // namespace reprise::cli
