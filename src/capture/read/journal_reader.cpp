#include "capture/read/journal_reader.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "capture/format/layout.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/format/repeat.hpp"

namespace reprise::capture {
namespace {

constexpr std::size_t kLinesAtOnce = 4096;

}  // namespace

JournalReader::JournalReader(const fs::path& path, std::uint64_t start, std::uint64_t end)
    : file_{File::open(path)}, end_{end}, buffer_offset_{start} {}

void JournalReader::seek(std::uint64_t offset) {
  last_launch_.reset();
  rest_of_repeat_ = {};
  lines_in_a_row_ = 0;
  ahead_.clear();
  move_to(offset);
}

void JournalReader::move_to(std::uint64_t offset) {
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

// Parsing is most of the time of a long read, so it is spread over threads. A bad line is left to be read in its turn.
void JournalReader::decode_ahead() {
  constexpr std::uint64_t kMostBytes = 8 << 20;
  const std::uint64_t start = offset();
  std::uint64_t end = start;
  std::vector<std::string> lines;
  try {
    for (std::optional<std::string_view> line;
         lines.size() < kLinesAtOnce && end - start < kMostBytes && (line = next_line());) {
      ahead_.push_back({std::exchange(end, buffer_offset_ + used_)});
      lines.emplace_back(*line);
    }
  } catch (const Error&) {
    move_to(end);
  }
  parallel_for(lines.size(), [&](std::size_t i) {
    try {
      ahead_[i].record = decode_record(lines[i]);
      ahead_[i].is_whole = true;
    } catch (const Error&) {
      // As above.
    }
  });
  if (const auto bad = std::ranges::find(ahead_, false, &Decoded::is_whole); bad != ahead_.end()) {
    move_to(bad->offset);
    ahead_.erase(bad, ahead_.end());
  }
}

const std::vector<Record>& JournalReader::nodes_of(const Repeat& repeat) {
  constexpr std::uint64_t kMostKept = 256 << 20;
  const std::pair place{repeat.from, repeat.to};
  if (!graphs_.contains(place)) {
    if (graph_bytes_ > kMostKept) std::tie(graphs_, graph_bytes_) = std::pair{decltype(graphs_){}, 0};
    graph_bytes_ += repeat.to - repeat.from;
    std::vector<Record>& nodes = graphs_[place];
    for (JournalReader first{file_.path(), repeat.from, repeat.to}; auto record = first.next_as_stored();)
      if (std::holds_alternative<Launch>(*record) || std::holds_alternative<Call>(*record))
        nodes.push_back(std::move(*record));
  }
  const std::vector<Record>& nodes = graphs_[place];
  const auto is_launch = [](const Record& record) { return std::holds_alternative<Launch>(record); };
  if (std::cmp_not_equal(std::ranges::count_if(nodes, is_launch), repeat.launches))
    fail<Damage>(
        "{} is damaged: the line at byte {} repeats launches that are not there; copy or record the capture again",
        file_.path().string(), record_offset_);
  return nodes;
}

std::optional<Record> JournalReader::next() {
  while (rest_of_repeat_.empty()) {
    auto record = next_as_stored();
    if (!record || !std::holds_alternative<Repeat>(*record)) return record;
    repeat_ = std::get<Repeat>(std::move(*record));
    rest_of_repeat_ = nodes_of(repeat_);
  }
  return repeated(std::exchange(rest_of_repeat_, rest_of_repeat_.subspan(1)).front(), repeat_, repeat_.number);
}

std::optional<Record> JournalReader::next_as_stored() {
  try {
    for (;;) {
      if (ahead_.empty() && ++lines_in_a_row_ > kLinesAtOnce) decode_ahead();
      record_offset_ = offset();
      std::optional<Record> record;
      if (!ahead_.empty()) {
        record = std::move(ahead_.front().record);
        ahead_.pop_front();
      } else if (const auto line = next_line()) {
        record = decode_record(*line);
      } else {
        return std::nullopt;
      }
      if (!record) continue;
      // A line's checksum holds wherever the line lies.
      const auto* launch = std::get_if<Launch>(&*record);
      if (launch != nullptr && std::exchange(last_launch_, launch->number) >= launch->number)
        fail("launch {} is out of its place", launch->number);
      if (const auto* repeat = std::get_if<Repeat>(&*record)) {
        if (repeat->from > repeat->to || repeat->to > record_offset_ || repeat->launches > repeat->to - repeat->from ||
            last_launch_ >= repeat->number)
          fail("a repeat is out of its place");
        if (repeat->launches != 0) last_launch_ = repeat->number + repeat->launches - 1;
      }
      return record;
    }
  } catch (const Error& error) {
    fail<Damage>("{} is damaged in the line at byte {} ({}); copy or record the capture again", file_.path().string(),
                 record_offset_, error.what());
  }
}

}  // namespace reprise::capture
