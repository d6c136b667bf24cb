#include "capture/write/spool.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/json.hpp"

namespace reprise::capture {

std::vector<File> Spool::create_files() const {
  constexpr rlim_t kMostFiles = 768;  // a process takes about 40
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  create_folder(free_folder(), Access::owner);
  std::vector<File> files;
  while (files.size() < std::min(kMostFiles, descriptors.rlim_cur / 4 * 3)) {
    const int descriptor = memfd_create("reprise-spool", MFD_CLOEXEC);
    if (descriptor < 0) fail("cannot create a file in memory: {}", system_error());
    const File& file = files.emplace_back(descriptor, fmt::format("/proc/{}/fd/{}", getpid(), descriptor));
    fs::create_symlink(file.path(), free_folder() / file.path().filename());
  }
  return files;
}

std::size_t Spool::free_files() const { return names_in(free_folder()).size(); }

File Spool::take_file(const fs::path& name) const {
  for (const fs::directory_entry& link : fs::directory_iterator{free_folder()})
    if (::rename(link.path().c_str(), name.c_str()) == 0) return File::open_to_write(name);
  fail("the launcher has no file left for another process's checkpoints; give each its own 'reprise record'");
}

void Spool::give_back(const fs::path& folder) const {
  for (const fs::path& entry : std::vector<fs::path>{fs::recursive_directory_iterator{folder}, {}}) {
    if (!fs::is_symlink(entry) || !fs::read_symlink(entry).native().starts_with("/proc/")) continue;
    fs::resize_file(entry, 0);
    fs::rename(entry, free_folder() / fs::read_symlink(entry).filename());
  }
  fs::remove_all(folder);
}

std::vector<std::uint32_t> Spool::processes() const {
  std::vector<std::uint32_t> numbers;
  for (const std::string& name : names_in(folder_))
    if (const auto number = process_number(name)) numbers.push_back(*number);
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<fs::path> Spool::segments_of(std::uint32_t process) const {
  std::map<std::uint64_t, fs::path> by_number;
  for (const std::string& name : names_in(packs_of(process).folder()))
    if (std::uint64_t number = 0; std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc{})
      by_number[number] = packs_of(process).folder() / name;
  std::vector<fs::path> segments;
  segments.reserve(by_number.size());
  for (const auto& [number, segment] : by_number) segments.push_back(segment);
  return segments;
}

fs::path Spool::add_nan(std::uint32_t process, std::uint32_t number, const SeenNan& seen) const {
  fs::path file = packs_of(process).folder() / fmt::format("nan-{:04}", number);
  publish_file(file, bytes_of(encode(seen).dump()));
  return file;
}

std::map<fs::path, SeenNan> Spool::nans_of(std::uint32_t process) const {
  constexpr std::uint64_t kLargest = 1 << 20;
  std::map<fs::path, SeenNan> nans;
  for (const std::string& name : names_in(packs_of(process).folder()))
    if (const fs::path file = packs_of(process).folder() / name; name.starts_with("nan-") && !file.has_extension())
      nans[file] = decoded<SeenNan>(Json::parse(text_of(read_file(file, kLargest))));
  return nans;
}

}  // namespace reprise::capture
