#include "golden/golden.hpp"

#include <fstream>

#include "base/json.hpp"
#include "base/quantity.hpp"

namespace reprise::golden {
namespace {

// The zero byte makes git and editors treat the file as binary, and leave its line ends alone.
constexpr std::string_view kMagic{"reprise golden 1\0\n", 18};

std::uint64_t size_of_values(const Output& output) {
  std::optional<std::uint64_t> previous;
  for (const ByteSet::Step& step : output.written) {
    if ((previous && step.line <= *previous) || step.line >= capture::kAddressLimit / ByteSet::kLine)
      fail("it is damaged");
    previous = step.line;
  }
  const std::uint64_t size = ByteSet::of_steps(output.written).size();
  if (size == 0 || size % size_of(output.dtype) != 0) fail("it is damaged");
  return size;
}

}  // namespace

Bytes file_bytes(const Golden& golden) {
  Bytes file = copy_of(bytes_of(kMagic));
  append(file, bytes_of(json_text(encode(golden)) + '\n'));
  for (const GoldenLaunch& launch : golden.launches)
    for (const Output& output : launch.outputs) append(file, output.values);
  const std::uint64_t sum = checksum(file);
  append(file, object_bytes(sum));
  return file;
}

Golden parse_golden(ByteView file) try {
  std::string_view text = text_of(file);
  if (text.starts_with("version https://git-lfs")) fail("it is a pointer of Git LFS, so 'git lfs pull' may mend it");
  if (!text.starts_with(kMagic)) fail("it is no golden of this version of reprise");
  const ByteView body = file.first(file.size() - sizeof(std::uint64_t));
  if (body.size() < kMagic.size() || checksum(body) != load<std::uint64_t>(file.subspan(body.size())))
    fail("it is damaged");
  text = text_of(body.subspan(kMagic.size()));
  const std::size_t line_end = text.find('\n');
  if (line_end == std::string_view::npos) fail("it is damaged");
  auto golden = decoded<Golden>(Json::parse(text.substr(0, line_end)));
  text.remove_prefix(line_end + 1);
  for (GoldenLaunch& launch : golden.launches) {
    for (Output& output : launch.outputs) {
      const std::uint64_t size = size_of_values(output);
      if (size > text.size()) fail("it is damaged");
      output.values = copy_of(bytes_of(text.substr(0, size)));
      text.remove_prefix(size);
    }
  }
  return golden;
} catch (const Json::exception&) {
  fail("it is damaged");
}

Golden read_golden(const fs::path& path) try {
  return parse_golden(read_file(path, kLargestGolden));
} catch (const Error& error) {
  fail("cannot use {}: {}; restore it, or write it anew with --reprise-update", path.string(), error.what());
}

std::uint64_t write_golden(const fs::path& path, const Golden& golden) {
  const Bytes bytes = file_bytes(golden);
  fs::create_directories(path.parent_path());
  // Unlike a capture it is for sharing, so it gets the modes of any new file.
  const fs::path draft = path.parent_path() / (".draft-" + random_tag());
  std::ofstream stream{draft, std::ios::binary};
  stream << text_of(bytes);
  stream.close();
  if (!stream) {
    const std::string why = system_error();
    fs::remove(draft);
    fail("cannot write {}: {}", path.string(), why);
  }
  fs::rename(draft, path);
  return bytes.size();
}

}  // namespace reprise::golden
