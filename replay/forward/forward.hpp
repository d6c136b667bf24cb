#pragma once

// Forward replay of a capture of --state checkpoint, as the commands see it.

#include "base/draft_folder.hpp"
#include "replay/supervisor/supervisor.hpp"

namespace reprise::replay {

// Adds the job's intervals to the result, and any launch that failed.
void run_intervals(const capture::Process& process, const ReplayOptions& options, ForwardJob forward,
                   const Progress& progress, results::ReplayResult& result);

// Runs the whole log of each process. Throws an Error when nothing can be replayed.
results::ReplayResult replay_forward(const capture::Capture& capture, const ReplayOptions& options,
                                     const Progress& progress);

// Puts the launch that failed in place of the word "failed", in a capture of any kind.
void find_failed(const capture::Capture& capture, ReplayOptions& options, const Progress& progress);

// The selected launches as an ordinary capture, in a temporary folder. Those of an interval that does not replay
// exactly have a skip reason, and no snapshots.
class Regenerated {
 public:
  // The last two have only the memory that pointers lead to, which is quicker to write.
  enum class Wanted { as_recorded, reached_as_recorded, as_replayed };

  // To have it as replayed, the selection must be of one launch.
  Regenerated(const capture::Capture& source, const ReplayOptions& options, const Progress& progress,
              Wanted wanted = Wanted::as_recorded);

  const capture::Capture& capture() const { return capture_.value(); }

 private:
  DraftFolder folder_ = DraftFolder::temporary();
  std::optional<capture::Capture> capture_;
};

}  // namespace reprise::replay
