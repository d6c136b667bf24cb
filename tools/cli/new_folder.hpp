#pragma once

#include "base/file.hpp"

namespace reprise::cli {

// A folder to fill, which appears whole or not at all.
class NewFolder {
 public:
  // Throws an Error unless the place is free or an empty folder.
  explicit NewFolder(const fs::path& path);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

  const fs::path& draft() const { return draft_; }
  void publish() const;

 private:
  fs::path path_;
  fs::path draft_;
};

}  // namespace reprise::cli
