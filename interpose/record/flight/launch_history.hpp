#pragma once

#include <deque>

#include "capture/memory/nearby_allocations.hpp"
#include "capture/write/process_writer.hpp"
#include "record/flight/chunk_cache.hpp"
#include "record/flight/stream_progress.hpp"

namespace reprise::interpose {

// The latest records of a journal, and memory as it was before them. It takes over the holds on their chunks.
class LaunchHistory {
 public:
  struct Entry {
    capture::Record record;
    LaunchMark mark{};
    // What a launch or state record calls `before`, `after` and `offset`.
    std::optional<capture::StateChange> before{};
    std::optional<capture::StateChange> after{};

    capture::Launch* launch() { return std::get_if<capture::Launch>(&record); }
  };

  LaunchHistory(ChunkCache& cache, std::uint64_t keep) : cache_{cache}, keep_{keep} {}

  void add(Entry entry);
  // Null if the launch has left.
  Entry* find(const LaunchMark& mark);
  // Launches that the GPU has begun and not ended, oldest first.
  std::vector<Entry*> running();

  bool has_unfinished() const;

  // Leaves the last launches up to the culprit, and those that ran beside it. Without a culprit, the last of all.
  void close_at(std::optional<std::uint64_t> guilty, std::uint64_t last_suspect);
  void each_launch(const std::function<void(capture::Launch&)>& visit);
  std::vector<Hash> chunks() const;
  void write(capture::ProcessWriter& writer);

 private:
  void drop_oldest();
  void apply_to_start(const std::optional<capture::StateChange>& change);
  void free_at_start(const capture::Free& free);
  void strand(const Entry& entry);
  void drop_stranded();
  void write_frees(capture::ProcessWriter& writer);

  ChunkCache& cache_;
  std::uint64_t keep_;
  capture::MemoryState start_;
  std::deque<Entry> entries_;
  std::uint64_t launches_ = 0;
  std::uint64_t with_snapshots_ = 0;
  std::deque<Entry> overdue_;  // launches that left before they had ended, without their memory

  // Memory before one of those, since the host can queue any amount of work while a kernel hangs.
  struct Stranded {
    LaunchMark mark;
    capture::MemoryState memory;
    capture::StateChange before;  // its scope, without changes
  };
  std::optional<Stranded> stranded_;

  // So that a stale pointer can be explained: the last free at each address.
  std::map<std::uint64_t, capture::FreedAllocation> freed_;
};

}  // namespace reprise::interpose
