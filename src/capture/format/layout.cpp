#include "capture/format/layout.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace reprise::capture {
namespace {

fs::path published_name(const fs::path& name) { return name.extension() == ".draft" ? name.stem().stem() : name; }

bool is_process_entry(const fs::path& file_name) {
  const std::string name = published_name(file_name);
  std::size_t pack = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), pack);
  const ProcessFiles files{{}, 0};
  return std::ranges::any_of(
      std::array{files.journal(), files.states(), files.pack(pack), files.launch_table(), files.chunk_index(),
                 files.seal(), files.failure_mark(), files.log_cut_mark(), files.trigger_mark()},
      [&](const fs::path& file) { return file.filename() == name; });
}

}  // namespace

std::optional<std::uint32_t> process_number(std::string_view file_name) {
  constexpr std::string_view kPrefix = "process-";
  if (!file_name.starts_with(kPrefix)) return std::nullopt;
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(file_name.begin() + kPrefix.size(), file_name.end(), number);
  const std::string_view rest{end, file_name.end()};
  if (error != std::errc{} || !(rest.empty() || rest == ".json")) return std::nullopt;
  return number;
}

bool is_capture_entry(const fs::path& file_name) {
  const fs::path name = published_name(file_name);
  return name == manifest_path({}) || name == process_list_path({}) || name == trigger_path({}) ||
         name == rank_nan_path({}) || name == replacement_path({}) || process_number(name.string());
}

std::optional<fs::path> first_foreign_entry(const fs::path& capture) {
  for (const fs::directory_entry& entry : fs::directory_iterator{capture}) {
    const fs::path name = entry.path().filename();
    const auto number = process_number(name.string());
    if (entry.is_symlink() || !is_capture_entry(name)) return entry;
    if (name == replacement_path({}) && entry.is_directory()) {
      if (auto inner = first_foreign_entry(entry)) return inner;
    } else if (number && entry.is_directory() && entry == ProcessFiles{capture, *number}.folder()) {
      for (const fs::directory_entry& inner : fs::directory_iterator{entry})
        if (!fs::is_regular_file(inner.symlink_status()) || !is_process_entry(inner.path().filename())) return inner;
    } else if (!entry.is_regular_file() || name == replacement_path({}) ||
               (number && !fs::is_directory(ProcessFiles{capture, *number}.folder()))) {
      return entry;
    }
  }
  return std::nullopt;
}

bool has_manifest(const fs::path& folder) {
  if (!is_present(manifest_path(folder)) || fs::is_directory(manifest_path(folder))) return false;
  Bytes start(256);
  File::open(manifest_path(folder)).read_some(0, start);
  return text_of(start).find(R"("written_by":"reprise )") != std::string_view::npos;
}

std::uint64_t stored_size(const fs::path& capture) {
  std::uint64_t total = 0;
  std::error_code error;
  if (fs::is_regular_file(capture, error)) return fs::file_size(capture);
  for (fs::recursive_directory_iterator entry{capture, error}, end; entry != end; entry.increment(error)) {
    const std::uintmax_t size = entry->file_size(error);
    if (!error) total += size;
  }
  return total;
}

}  // namespace reprise::capture
