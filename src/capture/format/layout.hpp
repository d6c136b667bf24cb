#pragma once

// The names of a capture's files.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/file.hpp"

namespace reprise::capture {

// Something stored is not what was written. The message names the file.
class Damage : public Error {
 public:
  using Error::Error;
};

inline fs::path manifest_path(const fs::path& capture) { return capture / "manifest.json"; }
inline fs::path process_list_path(const fs::path& capture) { return capture / "roster.jsonl"; }
// Empty. Once it is there, processes under --paused record.
inline fs::path trigger_path(const fs::path& capture) { return capture / "trigger"; }
// Empty. A rank has seen a NaN that may have come through a collective.
inline fs::path rank_nan_path(const fs::path& capture) { return capture / "rank-nan"; }
// A capture of its own: that of a run under --force, until it takes the place of the one around it.
inline fs::path replacement_path(const fs::path& capture) { return capture / "replacement"; }

class ProcessFiles {
 public:
  ProcessFiles(const fs::path& capture, std::uint32_t number)
      : number_{number}, folder_{capture / fmt::format("process-{}", number)} {}

  std::uint32_t number() const { return number_; }
  const fs::path& folder() const { return folder_; }
  // Beside the folder and not in it, so that the loss of either shows.
  fs::path info() const { return folder_.string() + ".json"; }
  fs::path journal() const { return folder_ / "journal.jsonl"; }
  fs::path states() const { return folder_ / "states.bin"; }
  fs::path pack(std::size_t number) const { return folder_ / fmt::format("pack-{}.bin", number); }
  fs::path launch_table() const { return folder_ / "launches.idx"; }
  fs::path chunk_index() const { return folder_ / "chunks.idx"; }
  fs::path seal() const { return folder_ / "seal.json"; }
  // Empty, so that a full disk still has room for it.
  fs::path failure_mark() const { return folder_ / "write-failed"; }
  // Empty. The journal itself ends early, though the process went on.
  fs::path log_cut_mark() const { return folder_ / "log-cut-short"; }
  // Empty. The process has seen the trigger.
  fs::path trigger_mark() const { return folder_ / "triggered"; }

 private:
  std::uint32_t number_;
  fs::path folder_;
};

// The N of process-N or process-N.json.
std::optional<std::uint32_t> process_number(std::string_view file_name);
// Whether reprise gives this name to something at the top of a capture.
bool is_capture_entry(const fs::path& file_name);
// Something in the folder, at any depth, that reprise did not put there.
std::optional<fs::path> first_foreign_entry(const fs::path& capture);

// Whether the folder's manifest.json is one of ours, of any format and even if damaged, and not another tool's.
bool has_manifest(const fs::path& folder);

// The bytes that the capture's files take.
std::uint64_t stored_size(const fs::path& capture);

}  // namespace reprise::capture
