#pragma once

#include <atomic>
#include <set>
#include <thread>

#include "base/draft_folder.hpp"
#include "capture/read/capture.hpp"
#include "capture/write/spool.hpp"
#include "cli/progress_bar.hpp"
#include "cli/record/nan_search.hpp"
#include "options/record_options.hpp"

namespace reprise::cli {

// It lies beside the capture, so that a part can be moved from the one to the other.
struct DraftCapture : DraftFolder {
  explicit DraftCapture(const fs::path& capture);
};

// The launcher's part in --on with checkpoints. It holds the spool. Once a process has caught something, it puts in
// that process's place in the capture the launch that fails in a forward replay, or else the checkpoint and the log.
class SpoolReader {
 public:
  // Tells the preload library through the environment.
  SpoolReader(fs::path capture, const options::RecordOptions& options);
  SpoolReader(SpoolReader&&) = delete;
  ~SpoolReader();

  // Once the program has been started.
  void start();
  // Once it has ended. Returns when all is written.
  void finish(int wait_status);

 private:
  void stop();
  // `wait_status` is there once the program has ended.
  void look_at_processes(std::optional<int> wait_status);
  // False if it has to be asked again.
  bool look_at(std::uint32_t number, std::optional<int> wait_status);
  capture::Process open_segment(const fs::path& folder, std::uint32_t number) const;
  std::vector<capture::Process> open_segments(std::uint32_t number) const;
  replay::ReplayOptions replay_options(const capture::Process& log) const;
  replay::ForwardJob forward_job(bool is_alive) const;
  void show_progress(ProgressBar& bar, std::uint64_t done, std::uint64_t total) const;
  // Returns lines that say why it could not, or none. Throws an Error if no replay could begin.
  std::vector<std::string> regenerate(const capture::Process& part, const capture::Process& log, bool is_alive) const;
  void put_off(std::uint32_t number, const Error& why);

  // Of the NaNs that a process has seen.
  struct Nans {
    std::optional<NanSearch::Outcome> event;
    std::vector<capture::Process> segments;  // that it refers to
    std::vector<std::vector<std::string>> doubts;
  };
  void examine_nans(std::uint32_t number, bool is_alive);
  void answer_nans(std::uint32_t number);
  // True if the process's part is final.
  bool conclude_nans(const capture::Process& part, capture::Watch& watch, bool is_alive);

  void rewrite(const capture::Process& part, const capture::Watch& watch) const;
  void keep_log(const capture::Process& part, const capture::Process& log, capture::Watch watch) const;
  void replace(const capture::Process& part, const fs::path& draft) const;

  fs::path capture_;
  const options::RecordOptions& options_;
  DraftFolder folder_ = DraftFolder::temporary();
  capture::Spool spool_{fs::absolute(folder_.path())};
  std::vector<File> files_ = spool_.create_files();
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
  std::set<std::uint32_t> without_room_;  // on the GPU, while the program runs
  std::map<std::uint32_t, Nans> nans_;
  std::set<std::string> passed_over_;  // where those were seen that the user has been told of
};

}  // namespace reprise::cli
