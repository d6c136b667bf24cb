#pragma once

// A folder as one file, in the ustar format. File::open reads "archive/member" in place.

#include <map>

#include "base/file.hpp"

namespace reprise {

struct ArchiveMember {
  std::uint64_t start;
  std::uint64_t size;
};

void write_archive(const fs::path& folder, const File& archive);
bool is_archive(const File& file);
// By their paths. Throws an Error if it is damaged or cut short.
std::map<std::string, ArchiveMember> list_archive(const File& archive);

}  // namespace reprise
