#pragma once

#include <functional>
#include <memory>

#include "capture/format/indexer.hpp"
#include "capture/memory/memory_state.hpp"

namespace reprise::capture {

// The launches and calls of a graph's nodes, in an order that they can run in. A journal has them once.
struct GraphLog {
  std::vector<Record> nodes;
  // For the writer.
  mutable std::weak_ptr<const void> written_to{};
  mutable std::pair<std::uint64_t, std::uint64_t> offsets{};
};

// Writes a journal, with its states and its launch table.
//
// States reach the file before the lines that name them, so whatever a crash leaves of the journal is whole.
class LogWriter {
 public:
  LogWriter(File journal, File states, std::optional<File> launch_table = {});

  const MemoryState& memory() const { return memory_; }
  MemoryState take_memory() && { return std::move(memory_); }
  std::uint64_t journal_size() const { return journal_size_; }
  std::uint64_t size() const { return journal_size_ + states_size_; }
  // About how much one would take now.
  std::uint64_t keyframe_size() const;

  // Is asked for room for the journal and the states, and returns at least as much. What it throws ends the journal,
  // after the lines before.
  using Grant = std::function<std::uint64_t(std::uint64_t bytes)>;
  void limit_log(Grant grant) { grant_log_ = std::move(grant); }

  // For a log that lacks the start of the process. Only definitions may come before it.
  void begin_at(MemoryState memory, std::uint64_t next_launch);
  // Returns the offset that a launch or state record names it by.
  std::uint64_t append_state(const StateChange& change);
  void append(const Record& record);
  // Fills in where the repeat's nodes lie.
  void append_graph(const GraphLog& graph, Repeat repeat);

  void flush();
  // Flushes, and gives its part of the seal.
  Seal finish();

 protected:
  const File& journal() const { return journal_; }

 private:
  std::uint64_t buffer_state(const StateChange& change);
  void admit_to_log(std::uint64_t bytes);
  void buffer_line(const Record& record);
  bool is_keyframe_due() const;
  void buffer_keyframe(std::uint64_t next_launch);

  File journal_;
  File states_;
  std::optional<File> launch_table_;
  std::shared_ptr<const void> identity_ = std::make_shared<char>();
  Grant grant_log_;
  std::uint64_t log_allowance_ = 0;
  Indexer indexer_;
  MemoryState memory_;
  Bytes journal_buffer_;
  Bytes states_buffer_;
  Bytes rows_buffer_;
  std::uint64_t journal_size_ = 0;
  std::uint64_t states_size_ = 0;
  std::uint64_t size_at_keyframe_ = 0;
};

}  // namespace reprise::capture
