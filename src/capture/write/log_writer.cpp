#include "capture/write/log_writer.hpp"

#include "capture/format/launch_table.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/format/repeat.hpp"

namespace reprise::capture {
namespace {

constexpr std::size_t kBufferSize = 1 << 20;

}  // namespace

LogWriter::LogWriter(File journal, File states, std::optional<File> launch_table)
    : journal_{std::move(journal)}, states_{std::move(states)}, launch_table_{std::move(launch_table)} {}

void LogWriter::begin_at(MemoryState memory, std::uint64_t next_launch) {
  memory_ = std::move(memory);
  buffer_keyframe(next_launch);
}

void LogWriter::append_graph(const GraphLog& graph, Repeat repeat) {
  if (graph.written_to.lock() == identity_) {
    std::tie(repeat.from, repeat.to) = graph.offsets;
    return append(repeat);
  }
  graph.written_to = identity_;
  graph.offsets.first = journal_size_;
  std::uint64_t next_launch = repeat.number;
  for (const Record& node : graph.nodes) append(repeated(node, repeat, next_launch));
  graph.offsets.second = journal_size_;
}

std::uint64_t LogWriter::append_state(const StateChange& change) {
  memory_.apply(change.chunks);
  return buffer_state(change);
}

std::uint64_t LogWriter::buffer_state(const StateChange& change) {
  const Bytes record = encode_state(change, states_size_);
  admit_to_log(record.size());
  reprise::append(states_buffer_, record);
  return std::exchange(states_size_, states_size_ + record.size());
}

void LogWriter::admit_to_log(std::uint64_t bytes) {
  if (!grant_log_) return;
  if (bytes > log_allowance_) {
    flush();
    log_allowance_ = grant_log_(bytes);
  }
  log_allowance_ -= bytes;
}

void LogWriter::buffer_line(const Record& record) {
  const std::string line = encode_line(record);
  // The nodes of a repeat have no lines for rows to name.
  if (launch_table_ && std::holds_alternative<Repeat>(record)) std::exchange(launch_table_, std::nullopt)->clear();
  const auto* launch = launch_table_ ? std::get_if<Launch>(&record) : nullptr;
  admit_to_log(line.size() + (launch != nullptr ? sizeof(LaunchRow) : 0));
  if (launch != nullptr) reprise::append(rows_buffer_, object_bytes(row_of(*launch, journal_size_)));
  reprise::append(journal_buffer_, bytes_of(line));
  indexer_.add(record, journal_size_, journal_size_ + line.size());
  journal_size_ += line.size();
}

void LogWriter::append(const Record& record) {
  buffer_line(record);
  memory_.follow(record);
  if (const auto* launch = std::get_if<Launch>(&record); launch != nullptr && is_keyframe_due())
    buffer_keyframe(launch->number + 1);
  if (journal_buffer_.size() + states_buffer_.size() > kBufferSize) flush();
}

// A keyframe is due once the records since the last one outweigh it several times, so keyframes take a fixed share
// of the space, and reaching any launch costs a fixed multiple of reading one.
bool LogWriter::is_keyframe_due() const {
  constexpr std::uint64_t kSmallestGap = 1 << 20;
  return size() - size_at_keyframe_ >= kSmallestGap + 3 * keyframe_size();
}

std::uint64_t LogWriter::keyframe_size() const {
  constexpr std::uint64_t kAllocationLineSize = 150;
  constexpr std::uint64_t kTextureLineSize = 700;
  return memory_.textures().size() * kTextureLineSize + memory_.nonzero_chunks() * sizeof(ChunkChange) +
         (memory_.entries().size() + memory_.blocks().size()) * kAllocationLineSize;
}

void LogWriter::buffer_keyframe(std::uint64_t next_launch) {
  Keyframe keyframe{next_launch, {}, 0};
  for (const auto& [id, entry] : memory_.entries()) keyframe.allocations.push_back(entry.allocation);
  for (const auto& [id, texture] : memory_.textures()) keyframe.textures.push_back(texture);
  for (const auto& [address, block] : memory_.blocks()) keyframe.blocks.push_back(block);
  keyframe.state = buffer_state(memory_.nonzero());
  buffer_line(keyframe);
  size_at_keyframe_ = size();
}

void LogWriter::flush() {
  states_.append(states_buffer_);
  states_buffer_.clear();
  journal_.append(journal_buffer_);
  journal_buffer_.clear();
  if (launch_table_) launch_table_->append(rows_buffer_);
  rows_buffer_.clear();
}

Seal LogWriter::finish() {
  flush();
  Seal seal;
  seal.states_size = states_size_;
  seal.launch_table = launch_table_.has_value();
  seal.index = indexer_.index();
  return seal;
}

}  // namespace reprise::capture
