#pragma once

#include <deque>

#include "base/file.hpp"
#include "capture/format/records.hpp"

namespace reprise::capture {

// Streams the records between two offsets of a journal.
class JournalReader {
 public:
  JournalReader(const fs::path& path, std::uint64_t start, std::uint64_t end);

  // Nothing at the end, or at a line that the file ends in before `end`. Throws Damage at a bad line.
  // In place of a repeat, it gives the records that that stands for.
  std::optional<Record> next();
  // One record for each line.
  std::optional<Record> next_as_stored();
  void seek(std::uint64_t offset);

  // Where the last record read starts, and where the next one does.
  std::uint64_t record_offset() const { return record_offset_; }
  std::uint64_t offset() const { return ahead_.empty() ? buffer_offset_ + used_ : ahead_.front().offset; }

 private:
  struct Decoded {
    std::uint64_t offset;
    std::optional<Record> record{};
    bool is_whole = false;
  };

  void decode_ahead();
  void move_to(std::uint64_t offset);
  std::optional<std::string_view> next_line();
  const std::vector<Record>& nodes_of(const Repeat& repeat);

  File file_;
  std::uint64_t end_;
  std::string buffer_;
  std::uint64_t buffer_offset_;
  std::size_t used_ = 0;
  std::uint64_t record_offset_ = 0;
  std::optional<std::uint64_t> last_launch_;
  std::uint64_t lines_in_a_row_ = 0;
  std::deque<Decoded> ahead_;

  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<Record>> graphs_;  // by where they lie
  std::uint64_t graph_bytes_ = 0;
  Repeat repeat_;
  std::span<const Record> rest_of_repeat_;
};

}  // namespace reprise::capture
