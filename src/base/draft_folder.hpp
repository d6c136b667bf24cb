#pragma once

#include "base/file.hpp"

namespace reprise {

// A folder beside a destination, for work that is not finished. It goes with this object.
class DraftFolder {
 public:
  explicit DraftFolder(const fs::path& destination, fs::perms permissions = fs::perms::all);
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder();

  // Under TMPDIR, and for this user alone.
  static DraftFolder temporary() { return DraftFolder{fs::temp_directory_path() / "reprise", fs::perms::owner_all}; }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace reprise
