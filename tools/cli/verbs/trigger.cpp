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
                   "Start a recording that is waiting under --paused. It returns once launches are recorded.",
                   R"(Example:
  reprise record -o server.reprise --paused --count 1000 -- python serve.py &
  reprise trigger server.reprise)"};
  line.required("CAPTURE", folder, "The folder that 'reprise record' is writing");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const capture::Capture capture{folder};
  std::vector<const capture::Process*> waiting;
  for (const capture::Process& process : capture.processes())
    if (process.running() && std::ranges::count(process.info().selection, "--paused") != 0) waiting.push_back(&process);
  if (waiting.empty())
    fail("no process is waiting to write {}; start it with 'reprise record --paused', and let it begin to use CUDA",
         folder);

  File::try_create(capture::trigger_path(capture.folder()));
  const auto has_started = [](const capture::Process* process) { return is_present(process->files().trigger_mark()); };
  poll_until(kPatience, [&] { return std::ranges::all_of(waiting, has_started); });
  const std::size_t started = std::ranges::count_if(waiting, has_started);
  if (json) {
    fmt::print("{}\n", json_text({{"started", started}, {"waiting", waiting.size() - started}}));
  } else {
    fmt::print("Recording has started in {} of {}.\n", started, counted(waiting.size(), "process"));
  }
  return status_code(started == waiting.size() ? ExitStatus::holds : ExitStatus::inconclusive);
}

}  // namespace reprise::cli
