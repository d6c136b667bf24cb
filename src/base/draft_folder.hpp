#pragma once

#include "base/file.hpp"

namespace reprise {

// A folder beside a destination, for work that is not finished. It is its owner's alone, and goes with this object.
class DraftFolder {
 public:
  explicit DraftFolder(const fs::path& destination);
  DraftFolder(DraftFolder&&) = delete;
  ~DraftFolder();

  // Under TMPDIR.
  static fs::path temporary_name() { return fs::temp_directory_path() / "reprise"; }
  static DraftFolder temporary() { return DraftFolder{temporary_name()}; }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace reprise
