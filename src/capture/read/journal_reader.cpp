#include "capture/read/journal_reader.hpp"

#include "base/quantity.hpp"
#include "capture/format/layout.hpp"
#include "capture/format/line_codec.hpp"

namespace reprise::capture {

JournalReader::JournalReader(const fs::path& path, std::uint64_t start, std::uint64_t end)
    : file_{File::open(path)}, end_{end}, buffer_offset_{start} {}

void JournalReader::seek(std::uint64_t offset) {
  last_launch_.reset();
  if (offset - buffer_offset_ > buffer_.size()) {
    buffer_.clear();
    buffer_offset_ = offset;
  }
  used_ = offset - buffer_offset_;
}

std::optional<std::string_view> JournalReader::next_line() {
  constexpr std::uint64_t kBlock = 64 << 10;
  std::size_t newline = buffer_.find('\n', used_);
  while (newline == std::string::npos) {
    buffer_.erase(0, used_);
    buffer_offset_ += std::exchange(used_, 0);
    const std::size_t held = buffer_.size();
    if (held > kLongestLine) fail("it is longer than {}", format_size(kLongestLine));
    const std::uint64_t next = buffer_offset_ + held;
    buffer_.resize(held + std::min(kBlock, end_ - std::min(next, end_)));
    buffer_.resize(held + file_.read_some(next, std::as_writable_bytes(std::span{buffer_}).subspan(held)));
    if (buffer_.size() == held && held != 0 && next == end_) fail("it has no end");
    if (buffer_.size() == held) return std::nullopt;
    newline = buffer_.find('\n', held);
  }
  const std::size_t start = std::exchange(used_, newline + 1);
  return std::string_view{buffer_}.substr(start, newline - start);
}

std::optional<Record> JournalReader::next() {
  try {
    for (;;) {
      record_offset_ = offset();
      const auto line = next_line();
      if (!line) return std::nullopt;
      auto record = decode_record(*line);
      if (!record) continue;
      // A line's checksum holds wherever the line lies.
      const auto* launch = std::get_if<Launch>(&*record);
      if (launch != nullptr && std::exchange(last_launch_, launch->number) >= launch->number)
        fail("launch {} is out of its place", launch->number);
      return record;
    }
  } catch (const Error& error) {
    fail<Damage>("{} is damaged in the line at byte {} ({}); copy or record the capture again", file_.path().string(),
                 record_offset_, error.what());
  }
}

}  // namespace reprise::capture
