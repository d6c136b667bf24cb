#pragma once

#include <set>

#include "base/draft_folder.hpp"
#include "capture/memory/needed_bytes.hpp"
#include "capture/read/cursor.hpp"
#include "capture/write/process_writer.hpp"

namespace reprise::capture {

// Writes some launches of a capture, each with part of its memory, as a capture in one file. That stays a draft beside
// its destination, and goes with this object unless it is published.
class ExcerptWriter {
 public:
  ExcerptWriter(const Capture& source, fs::path destination);

  // In the order of their processes and numbers. `new_results` stand in for the recorded ones of those chunks.
  void add(const Cursor& cursor, const Excerpt& excerpt, const Cutting& cutting,
           const std::vector<ChunkResult>& new_results = {});
  // Returns the draft, which can be opened as a capture.
  const fs::path& finish();
  // Replaces the destination in one step.
  void publish() const;

 private:
  void begin_process(const Process& process);
  void end_process();
  void define(const Cursor& cursor, const Excerpt& excerpt);
  void follow_allocations(const Cursor& cursor, const Excerpt& excerpt);
  void define_site(std::optional<std::uint32_t> id);
  void follow_blocks(const NeededBytes& needed);
  // Nothing is cut if `needed` is null.
  std::uint64_t add_before(const Cursor& cursor, const Excerpt& excerpt, const NeededBytes* needed);
  std::uint64_t add_after(const Cursor& cursor, const Cutting& cutting, const NeededBytes* needed,
                          const std::vector<ChunkResult>& new_results);

  fs::path destination_;
  DraftFolder scratch_{destination_};
  fs::path folder_ = scratch_.path() / "folder";
  fs::path draft_ = scratch_.path() / "file";
  const Process* process_ = nullptr;
  std::optional<ProcessWriter> writer_;
  std::set<std::pair<std::string_view, std::uint64_t>> defined_;
};

// These allocations, with all their bytes.
Excerpt whole_allocations(const MemoryState& memory, const std::set<std::uint32_t>& ids);
std::set<std::uint32_t> allocations_in_scope(const Cursor& cursor);

}  // namespace reprise::capture
