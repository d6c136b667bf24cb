#include "cli/record/capture_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/read/capture.hpp"
#include "capture/write/process_writer.hpp"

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
  fail<Refusal>("{} exists, and is not a capture's folder or holds other files too; name another with -o",
                path.string());
}

bool has_results(const fs::path& capture) {
  try {
    return capture::Capture{capture}.holds_results();
  } catch (const Error&) {
    return false;
  }
}

bool is_removable(const fs::path& capture) {
  return !capture::is_being_recorded(capture) && !capture::first_foreign_entry(capture);
}

// The process list stays, since others may be waiting for its lock. If this is cut short, what is left still shows as
// ours.
void clear_capture(const fs::path& capture, const capture::ProcessList& process_list) {
  for (const bool takes_folders : {false, true})
    for (const fs::path& entry : entries_of(capture))
      if (capture::process_number(entry.filename().string()) && fs::is_directory(entry) == takes_folders)
        fs::remove_all(entry);
  fs::remove(capture::trigger_path(capture));
  fs::remove(capture::rank_nan_path(capture));
  fs::remove(capture::manifest_path(capture));
  process_list.clear();
}

void promote_replacement(const fs::path& capture, const capture::ProcessList& process_list) {
  const fs::path newer = capture::replacement_path(capture);
  const std::vector<capture::ProcessListEntry> entries = capture::read_process_list(newer);
  clear_capture(capture, process_list);
  for (const capture::ProcessListEntry& entry : entries) process_list.add(entry);
  for (const fs::path& entry : entries_of(newer))
    if (entry != capture::process_list_path(newer)) fs::rename(entry, capture / entry.filename());
  fs::remove_all(newer);
}

// The program gets the umask that it was given.
class NoUmask {
 public:
  NoUmask() = default;
  NoUmask(NoUmask&&) = delete;
  ~NoUmask() { umask(original_); }

 private:
  mode_t original_ = umask(0);
};

}  // namespace

CaptureFolder::CaptureFolder(const options::RecordOptions& options)
    : path_{options::expand_output(options.output, getpid(), std::time(nullptr))}, force_{options.force} {
  const auto rank = capture::own_rank();
  const bool has_siblings = rank && rank->count != 1U;
  if (!has_siblings && options.job.empty()) {
    run_ = fmt::format("{}:{}:{}", options::host_name(), getpid(),
                       std::chrono::system_clock::now().time_since_epoch().count());
    return;
  }
  run_ = "job " + (options.job.empty() ? rank->job : options.job);
  member_.launcher = has_siblings ? fmt::format("rank {}", rank->number) : options::host_name();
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
      (!fs::exists(capture::process_list_path(path_)) && is_foreign_manifest()))
    refuse_foreign(path_);
}

// Not every launcher names its job. An earlier run then shows in that this launcher's place is taken, or that all who
// joined it ended a while ago.
bool CaptureFolder::may_join(const capture::ProcessList& process_list) const {
  constexpr std::chrono::seconds kLatestStart{30};
  try {
    if (member_.launcher.empty() || capture::read_manifest(capture::manifest_path(written_)).run != run_) return false;
    const std::vector<capture::ProcessListEntry> entries =
        written_ == path_ ? process_list.entries() : capture::read_process_list(written_);
    const capture::Launchers launchers = capture::count_launchers(entries);
    const bool is_over =
        launchers.ended == launchers.joined &&
        fs::file_time_type::clock::now() - fs::last_write_time(capture::process_list_path(written_)) > kLatestStart;
    return (is_named_by_launcher_ || !is_over) &&
           std::ranges::none_of(entries, [&](const capture::ProcessListEntry& entry) {
             return entry.launcher == member_.launcher ||
                    (!entry.launcher.empty() && entry.launchers != member_.launchers);
           });
  } catch (const Error&) {
    return false;
  }
}

void CaptureFolder::make_way(const capture::ProcessList& process_list) {
  const bool is_pending = written_ != path_;
  if (entries_of(path_).size() > 1) {
    if (!is_pending && !capture::has_manifest(path_)) refuse_foreign(path_);
    if (capture::is_being_recorded(path_) || (is_pending && capture::is_being_recorded(written_)))
      fail<Refusal>("{} is being recorded by a running program; stop it, or name another with -o", path_.string());
    if (!force_) fail<Refusal>("{} exists; add --force to replace it, or name another with -o", path_.string());
    if (const auto foreign = capture::first_foreign_entry(path_))
      fail<Refusal>("{} is not reprise's, so --force leaves the capture alone; move it, or name another with -o",
                    foreign->string());
  }
  if (is_pending && has_results(written_)) promote_replacement(path_, process_list);
  fs::remove_all(capture::replacement_path(path_));
  const bool has_processes = std::ranges::any_of(
      names_in(path_), [](const std::string& name) { return capture::process_number(name).has_value(); });
  if (!has_processes) clear_capture(path_, process_list);
  written_ = has_processes ? capture::replacement_path(path_) : path_;
}

bool CaptureFolder::open(const Words& program) {
  try {
    // Another user's rank may come at once, so a shared folder has to be open to the group from the start.
    const NoUmask exact_modes;
    const Access access = member_.launcher.empty() ? Access::owner : Access::group_if_shared;
    refuse_other_files();
    create_folder(path_, access);
    const capture::ProcessList process_list{path_};
    written_ = fs::is_directory(capture::replacement_path(path_)) ? capture::replacement_path(path_) : path_;
    if (!may_join(process_list)) {
      make_way(process_list);
      if (!capture::create_or_join(written_, capture::new_manifest(run_, program), access))
        fail("{} is in use", path_.string());
    }
    if (!member_.launcher.empty())
      written_ == path_ ? process_list.add(member_) : capture::ProcessList{written_}.add(member_);
    // Closing any descriptor of a file ends the process's lock on it, so the manifest is not read again until leave().
    struct flock request {};
    request.l_type = F_RDLCK;
    fcntl(lock_.emplace(File::open(capture::manifest_path(written_))).descriptor(), F_SETLK, &request);
  } catch (const Refusal&) {
    throw;
  } catch (const std::exception& error) {
    tell_user(fmt::format("the program runs unrecorded: {}; name a folder that can be written with -o", error.what()));
    return false;
  }
  setenv(options::kRunVariable, run_.c_str(), 1);
  setenv(options::option_variable("output").c_str(), fs::absolute(path_).c_str(), 1);
  return true;
}

CaptureFolder::Place CaptureFolder::leave() {
  Place place = Place::last;
  if (member_.launcher.empty() && written_ == path_) return place;
  const capture::ProcessList process_list{path_};
  lock_.reset();
  if (!member_.launcher.empty()) {
    const auto end_in = [&](const capture::ProcessList& own) {
      own.add({.ended = member_.launcher});
      return capture::count_launchers(own.entries());
    };
    const capture::Launchers launchers =
        written_ == path_ ? end_in(process_list) : end_in(capture::ProcessList{written_});
    if (launchers.ended < launchers.joined) return Place::early;
    if (launchers.joined < launchers.expected) place = Place::last_so_far;
  }
  // A process that outlives the launcher needs its folder where it is. Readers find it there.
  if (written_ != path_ && has_results(written_) && is_removable(path_) && !capture::is_being_recorded(written_)) {
    promote_replacement(path_, process_list);
    written_ = path_;
  }
  return place;
}

void CaptureFolder::drop_if_empty() const {
  if (written_ == path_) return;
  const capture::ProcessList process_list{path_};
  if (!fs::exists(written_) || has_results(written_) || !is_removable(written_)) return;
  fs::remove_all(written_);
  tell_user(
      fmt::format("{} still holds the earlier capture, since this run has nothing to replace it with", path_.string()));
}

}  // namespace reprise::cli
