#include "capture/layout.hpp"

namespace reprise::capture {

bool has_manifest(const fs::path& folder) {
  if (!fs::is_regular_file(manifest_path(folder))) return false;
  Bytes start(256);
  File::open(manifest_path(folder)).read_some(0, start);
  return text_of(start).find(R"("written_by":"reprise )") != std::string_view::npos;
}

std::uint64_t stored_size(const fs::path& capture) {
  std::uint64_t total = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry{capture, error}, end; entry != end; entry.increment(error)) {
    const std::uintmax_t size = entry->file_size(error);
    if (!error) total += size;
  }
  return total;
}

}  // namespace reprise::capture
