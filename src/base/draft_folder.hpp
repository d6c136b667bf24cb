#pragma once

#include "base/file.hpp"

namespace reprise {

// A folder beside a destination, for work that is not finished. It goes with this object.
class DraftFolder {
 public:
  explicit DraftFolder(const fs::path& destination);
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace reprise
