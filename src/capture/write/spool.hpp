#pragma once

#include <map>

#include "capture/format/layout.hpp"
#include "capture/format/seen_nan.hpp"

namespace reprise::capture {

// Where checkpoints and the log wait under --on: a folder of links to files in memory. The launcher holds those open,
// so they outlive the program's death and not its own. A process takes one by renaming its link.
//
//   free/                   links to empty files
//   process-N/pack-I.bin
//   process-N/S/            segment S of the log, laid out as a capture that lacks the manifest and the packs
//   process-N/nan-I         a NaN that it has seen; the launcher removes it if the watch is to go on
//   process-N/stop          the launcher asks it to end the watch
class Spool {
 public:
  explicit Spool(fs::path folder) : folder_{std::move(folder)} {}

  // For the launcher. They last as long as what it returns.
  std::vector<File> create_files() const;

  // It goes with the launcher.
  bool exists() const { return fs::exists(free_folder()); }
  std::size_t free_files() const;
  File take_file(const fs::path& name) const;
  // Empties the files whose links lie below that folder, and removes it.
  void give_back(const fs::path& folder) const;

  std::vector<std::uint32_t> processes() const;
  ProcessFiles packs_of(std::uint32_t process) const { return {folder_, process}; }
  // The oldest first.
  std::vector<fs::path> segments_of(std::uint32_t process) const;

  // Returns its file.
  fs::path add_nan(std::uint32_t process, std::uint32_t number, const SeenNan& seen) const;
  // By their files, the oldest first.
  std::map<fs::path, SeenNan> nans_of(std::uint32_t process) const;
  fs::path stop_mark(std::uint32_t process) const { return packs_of(process).folder() / "stop"; }

 private:
  fs::path free_folder() const { return folder_ / "free"; }

  fs::path folder_;
};

}  // namespace reprise::capture
