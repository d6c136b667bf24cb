#pragma once

#include "base/draft_folder.hpp"

namespace reprise::cli {

// A folder to fill, which appears whole or not at all.
class NewFolder {
 public:
  // Throws an Error unless the place is free or an empty folder.
  explicit NewFolder(const fs::path& path);

  const fs::path& draft() const { return draft_.path(); }
  void publish() const;

 private:
  fs::path path_;
  DraftFolder draft_{path_};
};

}  // namespace reprise::cli
