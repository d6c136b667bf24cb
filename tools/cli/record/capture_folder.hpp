// The launcher's part in making a capture, alone or as one of the launchers of a job.
#pragma once

#include "capture/format/process_list.hpp"
#include "cli/command_line.hpp"
#include "options/record_options.hpp"

namespace reprise::cli {

class CaptureFolder {
 public:
  explicit CaptureFolder(const options::RecordOptions& options);

  const fs::path& path() const { return path_; }
  // The other ranks of the job may have captures of their own.
  bool is_one_ranks() const { return !member_.launcher.empty() && !member_.launchers; }

  // Makes the capture or joins it, and tells the preload library through the environment. Throws when an earlier
  // capture or other files are in the way. False, with a message, when the folder cannot be written.
  bool open(const Words& program);

  enum class Place { early, last_so_far, last };
  // Says that the program has ended, and where that leaves this launcher among the job's. Once all have ended, a run
  // that has results takes the place of the earlier capture.
  Place leave();
  // Where this run's capture is. Under --force that is beside the earlier one, until it takes that one's place.
  const fs::path& written() const { return written_; }
  // Drops a run that has no results to put in the place of the earlier capture, and says so.
  void drop_if_empty() const;

 private:
  void refuse_other_files() const;
  bool may_join(const capture::ProcessList& process_list) const;
  void make_way(const capture::ProcessList& process_list);

  fs::path path_;
  fs::path written_;
  std::optional<File> lock_;  // tells other launchers that this one lives
  bool force_;
  std::string run_;
  bool is_named_by_launcher_ = false;
  capture::ProcessListEntry member_;  // `launcher` is empty when this is the only one
};

}  // namespace reprise::cli
