#include "base/draft_folder.hpp"

#include <random>

#include "base/error.hpp"

namespace reprise {

DraftFolder::DraftFolder(const fs::path& destination)
    : path_{fmt::format("{}.draft-{:08x}", destination.string(), std::random_device{}())} {
  std::error_code error;
  fs::create_directory(path_, error);
  if (error) fail("cannot create {}: {}", destination.string(), error.message());
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace reprise
