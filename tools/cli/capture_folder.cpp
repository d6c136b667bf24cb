#include "cli/capture_folder.hpp"

#include <unistd.h>

#include "base/log.hpp"
#include "capture/capture.hpp"
#include "capture/line_codec.hpp"
#include "capture/process_writer.hpp"

namespace reprise::cli {
namespace {

class Refusal : public Error {
 public:
  using Error::Error;
};

// Of the patterns, only a variable such as SLURM_JOB_ID is.
bool is_same_for_all_ranks(std::string_view output) {
  for (std::size_t at = 0; (at = output.find('%', at)) != std::string_view::npos; at += 2) {
    const std::string_view pattern = output.substr(at, output.find('}', at) - at);
    if (!pattern.starts_with("%%") && !(pattern.starts_with("%q") && pattern.find("JOB") != std::string_view::npos))
      return false;
  }
  return true;
}

std::vector<fs::path> entries_of(const fs::path& folder) { return {fs::directory_iterator{folder}, {}}; }

[[noreturn]] void refuse_foreign(const fs::path& path) {
  fail<Refusal>("{} exists, and is not a capture or holds other files too; name another with -o", path.string());
}

}  // namespace

CaptureFolder::CaptureFolder(const capture::RecordOptions& options)
    : path_{capture::expand_output(options.output, getpid(), std::time(nullptr))}, force_{options.force} {
  const auto rank = capture::own_rank();
  const bool has_siblings = rank && rank->count != 1U;
  if (!has_siblings && options.job.empty()) {
    run_ = fmt::format("{}:{}:{}", capture::host_name(), getpid(),
                       std::chrono::system_clock::now().time_since_epoch().count());
    return;
  }
  run_ = "job " + (options.job.empty() ? rank->job : options.job);
  member_.launcher = has_siblings ? fmt::format("rank {}", rank->number) : capture::host_name();
  is_named_by_launcher_ = options.job.empty() && !rank->job.empty();
  if (has_siblings && is_same_for_all_ranks(options.output)) member_.launchers = rank->count;
}

void CaptureFolder::refuse_other_files() const {
  std::error_code error;
  if (!fs::exists(path_, error)) return;
  const auto is_ours = [](const fs::path& entry) { return capture::is_capture_entry(entry.filename()); };
  const auto is_foreign_manifest = [&] {
    return fs::exists(capture::manifest_path(path_)) && !capture::has_manifest(path_);
  };
  // Another launcher may be replacing the capture, so its manifest is judged only under the lock, if there is one to
  // take.
  if (!fs::is_directory(path_) || !std::ranges::all_of(entries_of(path_), is_ours) ||
      (!fs::exists(capture::roster_path(path_)) && is_foreign_manifest()))
    refuse_foreign(path_);
}

// Not every launcher names its job. An earlier run then shows in that this launcher's place is taken, or that all who
// joined it ended a while ago.
bool CaptureFolder::may_join(const capture::Roster& roster) const {
  constexpr std::chrono::seconds kLatestStart{30};
  try {
    if (member_.launcher.empty() || capture::read_manifest(capture::manifest_path(path_)).run != run_) return false;
    const std::vector<capture::RosterEntry> entries = roster.entries();
    const capture::Launchers launchers = capture::count_launchers(entries);
    const bool is_over =
        launchers.ended == launchers.joined &&
        fs::file_time_type::clock::now() - fs::last_write_time(capture::roster_path(path_)) > kLatestStart;
    return (is_named_by_launcher_ || !is_over) && std::ranges::none_of(entries, [&](const capture::RosterEntry& entry) {
             return entry.launcher == member_.launcher ||
                    (!entry.launcher.empty() && entry.launchers != member_.launchers);
           });
  } catch (const Error&) {
    return false;
  }
}

// Deletes only what reprise wrote. The roster stays, since others may be waiting for its lock.
void CaptureFolder::make_way(const capture::Roster& roster) const {
  std::vector<fs::path> entries = entries_of(path_);
  std::erase(entries, capture::roster_path(path_));
  if (!entries.empty() && !capture::has_manifest(path_)) refuse_foreign(path_);
  if (!entries.empty() && !force_)
    fail<Refusal>("{} exists; add --force to replace it, or name another with -o", path_.string());
  for (const fs::path& entry : entries)
    if (const auto number = capture::process_number(entry.filename().string());
        number && capture::is_being_written({path_, *number}))
      fail<Refusal>("{} is being recorded by a running program; stop it, or name another with -o", path_.string());
  for (const fs::path& entry : entries) fs::remove_all(entry);
  roster.clear();
}

bool CaptureFolder::open(const Words& program) {
  try {
    refuse_other_files();
    std::error_code error;
    if (fs::create_directories(path_, error); error) fail("cannot create {}: {}", path_.string(), error.message());
    const capture::Roster roster{path_};
    if (!may_join(roster)) {
      make_way(roster);
      if (!capture::create_or_join(path_, capture::new_manifest(run_, program))) fail("{} is in use", path_.string());
    }
    if (!member_.launcher.empty()) roster.add(member_);
  } catch (const Refusal&) {
    throw;
  } catch (const std::exception& error) {
    tell_user(fmt::format("the program runs unrecorded: {}; name a folder that can be written with -o", error.what()));
    return false;
  }
  setenv(capture::kRunVariable, run_.c_str(), 1);
  setenv(capture::option_variable("output").c_str(), fs::absolute(path_).c_str(), 1);
  return true;
}

CaptureFolder::Place CaptureFolder::leave() const {
  if (member_.launcher.empty()) return Place::last;
  const capture::Roster roster{path_};
  roster.add({.ended = member_.launcher});
  const capture::Launchers launchers = capture::count_launchers(roster.entries());
  if (launchers.ended < launchers.joined) return Place::early;
  return launchers.joined < launchers.expected ? Place::last_so_far : Place::last;
}

}  // namespace reprise::cli
