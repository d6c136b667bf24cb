#include "base/json.hpp"
#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "cli/verbs/verbs.hpp"

namespace reprise::cli {

int trigger_verb(const Words& words) {
  constexpr std::chrono::seconds kPatience{10};
  std::string folder;
  bool json = false;
  CommandLine line{"trigger",
                   "Start a recording that is waiting under --paused, or have one under --on write what it keeps.",
                   R"(Example:
  reprise record -o server.reprise --paused --count 1000 -- python serve.py &
  reprise trigger server.reprise)"};
  line.required("CAPTURE", folder, "The folder that 'reprise record' is writing");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const capture::Capture capture{folder};
  const auto is_paused = [](const capture::Process& process) {
    return std::ranges::count(process.info().selection, "--paused") != 0;
  };
  std::vector<const capture::Process*> waiting;
  for (const capture::Process& process : capture.processes())
    if (process.running() && (is_paused(process) || !process.info().on.empty())) waiting.push_back(&process);
  if (waiting.empty())
    fail(
        "no process is waiting to write {}; start it with 'reprise record --paused' or --on, and let it begin to use "
        "CUDA",
        folder);

  const bool starts = is_paused(*waiting[0]);
  File::try_create(capture::trigger_path(capture.folder()));
  const auto is_done = [](const capture::Process* process) { return is_present(process->files().trigger_mark()); };
  // Writing a checkpoint may take minutes.
  poll_until(starts ? kPatience : std::chrono::minutes{10}, [&] {
    return std::ranges::all_of(waiting, is_done) || (!starts && !capture::is_being_recorded(capture.folder()));
  });
  if (!starts) fs::remove(capture::trigger_path(capture.folder()));  // a process that starts later is watched
  const std::size_t done = std::ranges::count_if(waiting, [&](const capture::Process* process) {
    return is_done(process) && (starts || !process->write_failed());
  });
  if (json) {
    fmt::print("{}\n", json_text({{starts ? "started" : "written", done}, {"waiting", waiting.size() - done}}));
  } else {
    fmt::print("{} {} of {}.\n", starts ? "Recording has started in" : "What was kept has been written for", done,
               counted(waiting.size(), "process"));
  }
  return status_code(done == waiting.size() ? ExitStatus::holds : ExitStatus::inconclusive);
}

}  // namespace reprise::cli
