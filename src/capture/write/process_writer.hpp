#pragma once

#include "capture/format/indexer.hpp"
#include "capture/format/layout.hpp"
#include "capture/memory/memory_state.hpp"
#include "capture/write/chunk_writer.hpp"
#include "capture/write/job.hpp"

namespace reprise::capture {

Manifest new_manifest(std::string run, std::vector<std::string> command);

// Makes `folder` a capture if it is absent or empty. False when it holds anything but a capture of the same run.
bool create_or_join(const fs::path& folder, const Manifest& manifest, Access access = Access::owner);

// Writes one process's part of a capture. Only chunks() is thread-safe.
//
// Chunks reach the disk before the states that name them, and states before the journal lines that name those, so
// whatever a crash leaves of the journal is whole.
class ProcessWriter {
 public:
  // Takes the number of its rank, or else the lowest that is free.
  ProcessWriter(const fs::path& capture, const ProcessInfo& info, ChunkWriter::Admit admit,
                const std::optional<Rank>& rank = {});

  const ProcessFiles& files() const { return files_; }
  ChunkWriter& chunks() { return chunks_; }
  const MemoryState& memory() const { return memory_; }

  // Is asked for room for the journal and the states, and returns at least as much. What it throws ends the journal,
  // after the lines before.
  using Grant = std::function<std::uint64_t(std::uint64_t bytes)>;
  void limit_log(Grant grant) { grant_log_ = std::move(grant); }

  // Returns the offset that a launch or state record names it by.
  std::uint64_t append_state(const StateChange& change);
  void append(const Record& record);

  void flush();
  // Marks the process as complete. Nothing may be written afterwards.
  void seal(std::map<std::string, std::string> libraries = {});

 private:
  std::uint64_t buffer_state(const StateChange& change);
  void admit_to_log(std::uint64_t bytes);
  void buffer_line(const Record& record);
  void keyframe_if_due(std::uint64_t next_launch);

  ProcessFiles files_;
  File journal_;
  File states_;
  File launch_table_;
  ChunkWriter chunks_;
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
