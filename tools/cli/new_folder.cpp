#include "cli/new_folder.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace reprise::cli {

NewFolder::NewFolder(const fs::path& path)
    : path_{(fs::weakly_canonical(fs::absolute(path)) / "").parent_path()},
      draft_{fmt::format("{}.draft-{}", path_.string(), getpid())} {
  if (fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path)))
    fail("{} exists already; delete it, or name another folder with -o", path.string());
  std::error_code error;
  fs::create_directories(draft_, error);
  if (error) fail("cannot create {}: {}", path.string(), error.message());
}

NewFolder::~NewFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

// An empty folder that is there may be some shell's working directory, so it stays.
void NewFolder::publish() const {
  if (!fs::exists(path_)) return fs::rename(draft_, path_);
  for (const fs::path& file : std::vector<fs::path>{fs::directory_iterator{draft_}, {}})
    fs::rename(file, path_ / file.filename());
}

}  // namespace reprise::cli
