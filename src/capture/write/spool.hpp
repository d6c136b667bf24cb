#pragma once

#include "capture/format/layout.hpp"

namespace reprise::capture {

// Where checkpoints and the log wait under --on: a folder of links to files in memory. The launcher holds those open,
// so they outlive the program's death and not its own. A process takes one by renaming its link.
//
//   free/                   links to empty files
//   process-N/pack-I.bin
//   process-N/S/            segment S of the log, laid out as a capture that lacks the manifest and the packs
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

 private:
  fs::path free_folder() const { return folder_ / "free"; }

  fs::path folder_;
};

}  // namespace reprise::capture
