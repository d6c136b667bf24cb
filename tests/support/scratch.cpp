#include "support/scratch.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

namespace reprise::test {

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "reprise-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot create {}: {}", pattern, system_error());
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path test_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string read_text(const fs::path& file) { return std::string{text_of(read_file(file, SIZE_MAX))}; }

void write_text(const fs::path& file, std::string_view text) {
  fs::remove(file);
  File::create(file).append(bytes_of(text));
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator{folder})
    if (entry.is_regular_file()) files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

}  // namespace reprise::test
