#include "base/draft_folder.hpp"

#include <sys/stat.h>

#include "base/error.hpp"

namespace reprise {

DraftFolder::DraftFolder(const fs::path& destination)
    : path_{fmt::format("{}.draft-{}", destination.string(), random_tag())} {
  if (mkdir(path_.c_str(), S_IRWXU) != 0) fail("cannot create {}: {}", destination.string(), system_error());
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace reprise
