#include "capture/layout.hpp"

#include <charconv>

namespace reprise::capture {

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
  const fs::path name = file_name.extension() == ".draft" ? file_name.stem().stem() : file_name;
  return name == manifest_path({}) || name == roster_path({}) || name == trigger_path({}) ||
         process_number(name.string());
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
