#include "library/checks.hpp"

#include "base/draft_folder.hpp"
#include "import/relocation.hpp"
#include "replay/check/check.hpp"
#include "replay/forward/forward.hpp"
#include "replay/supervisor/job_runner.hpp"

namespace reprise::library {
namespace {

results::ReplayResult replay_from_checkpoints(const capture::Capture& capture, const replay::ReplayOptions& options,
                                              const replay::Progress& progress) {
  const replay::Settings& settings = options.settings;
  const bool runs_each_alone = !settings.new_files.empty() || settings.grid || settings.block || settings.shared ||
                               settings.repeat > 1 || settings.bench || !options.tool.empty();
  if (options.ranges.empty() && options.filter.is_empty() && !runs_each_alone)
    return replay::replay_forward(capture, options, progress);
  const replay::Regenerated regenerated{capture, options, progress};
  results::ReplayResult result = replay::replay_capture(regenerated.capture(), options, progress);
  if (options.ranges.empty()) result.warnings = capture.omissions();
  result.is_regenerated = true;
  return result;
}

}  // namespace

results::ReplayResult replay_anywhere(const capture::Capture& capture, const replay::ReplayOptions& options,
                                      const replay::Progress& progress) {
  if (capture.is_of_checkpoints()) return replay_from_checkpoints(capture, options, progress);
  const capture::Process* process = imported::imported_process(capture);
  if (process == nullptr) return replay::replay_capture(capture, options, progress);

  results::ReplayResult result;
  replay::JobRunner probe{{options.worker_executable, capture.folder()}, options.timeout};
  if (probe.can_have_addresses({.process = process->number(), .ranges = {}, .device = options.device})) {
    result = replay::replay_capture(capture, options, progress);
  } else {
    imported::ImportedLaunch launch = imported::read_imported_launch(*process);
    const results::Relocation relocation = imported::relocate(launch);
    const DraftFolder moved = DraftFolder::temporary();
    imported::write_imported_launch(launch, moved.path());
    result = replay::replay_capture(capture::Capture{moved.path()}, options, progress);
    result.relocation = relocation;
  }
  result.imported_device = process->contexts().begin()->second.name;
  return result;
}

results::ReplayResult check_replay(const capture::Capture& capture, replay::ReplayOptions options, bool allow_skipped,
                                   const Progress& progress) {
  const auto replaying = [&](std::uint64_t done, std::uint64_t total) { progress("replaying", done, total); };
  replay::find_failed(capture, options, replaying);
  // Results are compared by hash, so their stored bytes are not read. One shard reads them for all.
  std::optional<DamageSearch> search;
  if (options.shard.index == 0 && options.ranges.empty() && options.filter.is_empty()) search.emplace(capture);
  results::ReplayResult result = replay_anywhere(capture, options, replaying);
  replay::locate_failures(capture, options, result);
  if (search && result.exit_status(allow_skipped) == ExitStatus::holds) result.damage = search->result(progress);
  return result;
}

diff::RunDiff check_diff(const capture::Capture& first, const capture::Capture& second,
                         const capture::LaunchFilter& filter, const analysis::Rules& rules,
                         const std::deque<capture::Capture>& good_runs, bool lists_all, bool allow_skipped,
                         const fs::path& worker_executable, const Progress& progress) {
  const capture::Selection selection{{}, filter};
  diff::DiffOptions options{selection, rules, {}, lists_all};
  replay::ReplayOptions tracing;
  tracing.worker_executable = worker_executable;
  options.exact_accesses = [&](const capture::Process& process, const std::vector<std::uint64_t>& launches) {
    std::map<std::uint64_t, diff::ReadsAndWrites> found;
    for (auto& [launch, accesses] : replay::exact_accesses(process, launches, tracing))
      found[launch] = {std::move(accesses.reads), std::move(accesses.writes)};
    return found;
  };
  for (const capture::Capture& good : good_runs) {
    if (fs::equivalent(good.folder(), second.folder()))
      fail("--noise names the run under test, which would excuse every difference; record another good run for it");
    options.noise.push_back(&good);
  }
  const std::uint64_t total = first.total(&capture::Index::recorded) * (1 + good_runs.size());
  std::uint64_t done = 0;
  // Equal hashes need no stored bytes, so nothing else reads those.
  std::deque<DamageSearch> searches;
  if (filter.is_empty()) searches.emplace_back(first), searches.emplace_back(second);
  diff::RunDiff result = diff::compare_runs(first, second, options, [&] { progress("comparing", ++done, total); });
  for (DamageSearch& search : searches)
    if (result.exit_status(allow_skipped) == ExitStatus::holds) result.damage = search.result(progress);
  return result;
}

std::vector<Bytes> new_code_files(const std::vector<std::string>& names) {
  std::vector<std::string> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(File::open(rereadable(name)).path());
  return replay::bytes_of_each(paths);
}

}  // namespace reprise::library
