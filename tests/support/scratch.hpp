#pragma once

#include <string>

#include "base/file.hpp"

namespace reprise::test {

// A folder that goes with the test.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

// Where the tests, their programs and their images are.
fs::path test_folder();

std::string read_text(const fs::path& file);
void write_text(const fs::path& file, std::string_view text);
// Sorted.
std::vector<fs::path> files_under(const fs::path& folder);

}  // namespace reprise::test
