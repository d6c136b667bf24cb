#include "cli/new_folder.hpp"

#include "base/error.hpp"

namespace reprise::cli {
namespace {

fs::path free_place(const fs::path& path) {
  if (fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path)))
    fail("{} exists already; delete it, or name another folder with -o", path.string());
  fs::path place = (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
  std::error_code reported_by_the_draft;
  fs::create_directories(place.parent_path(), reported_by_the_draft);
  return place;
}

}  // namespace

NewFolder::NewFolder(const fs::path& path) : path_{free_place(path)} {}

// An empty folder that is there may be some shell's working directory, so it stays.
void NewFolder::publish() const {
  if (!fs::exists(free_place(path_))) return fs::rename(draft(), path_);
  for (const fs::path& file : std::vector<fs::path>{fs::directory_iterator{draft()}, {}})
    fs::rename(file, path_ / file.filename());
}

}  // namespace reprise::cli
