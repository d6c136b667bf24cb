#pragma once

#include <condition_variable>

#include "analysis/rules.hpp"
#include "capture/memory/launch_memory.hpp"
#include "record/flight/fault_monitor.hpp"
#include "record/flight/launch_history.hpp"
#include "record/journal/record_sink.hpp"

namespace reprise::interpose {

// For --on: keeps only memory as it is and the last launches, and writes them when an event comes. It finds NaNs and
// infinities itself, and is told of faults and hangs.
class FlightRecorder final : public RecordSink, capture::LaunchMemory {
 public:
  // `admit` is asked for room that the capture's folder does not show.
  FlightRecorder(capture::ProcessWriter& writer, const capture::ProcessInfo& info,
                 const options::RecordOptions& options, capture::ChunkWriter::Admit admit);
  ~FlightRecorder() override = default;

  void store(std::vector<capture::Chunk> chunks, capture::Effort effort) override;
  void store_code(Hash hash, ByteView bytes) override { cache_.store({hash, bytes}); }
  const capture::MemoryState& memory() const override { return memory_; }
  std::uint64_t add_state(capture::StateChange change) override;
  void done_with(const Snapshot& snapshot) override;
  void add(const capture::Record& record, const LaunchMark& mark) override;
  void add_graph(const capture::GraphLog& /*graph*/, const capture::Launch& whole, const LaunchMark& mark) override {
    if (mark.launches != 0) add(whole, mark);
  }
  void set_journal_busy(bool is_busy) override;

  // Every launch that was made before it has been added.
  void raise(const FailureEvent& failure);
  // Then nothing more may be added.
  bool is_over() const { return is_over_; }
  void note_snapshots_stopped();
  // Writes the last count, and gives the cache's room back.
  void finish(std::uint64_t seen);

 private:
  const capture::Kernel& kernel() const override { return kernels_.at(launch_.kernel); }
  const capture::Labels& labels() const override { return labels_; }
  Bytes read_chunk(Hash hash, std::uint64_t size) const override { return cache_.read(hash, size); }

  // Otherwise it only keeps them, for an error or a trigger.
  bool watches_launches() const { return options_.follows_progress() || options_.searches_values(); }
  void add_launch(LaunchHistory::Entry entry);
  std::optional<capture::Catch> search(LaunchHistory::Entry& entry);
  void apply(const std::optional<capture::StateChange>& change);
  void write_capture(capture::Event event, std::optional<std::uint64_t> guilty, std::uint64_t last_suspect);
  void write_count();

  capture::ProcessWriter& writer_;
  const options::RecordOptions& options_;
  numeric::NonFiniteKinds kinds_;
  analysis::Rules rules_;
  ChunkCache cache_;
  LaunchHistory history_;
  std::map<std::uint32_t, capture::Kernel> kernels_;
  std::map<std::uint32_t, capture::Module> modules_;
  capture::Labels labels_;
  std::vector<capture::StateChange> states_;  // of the record that comes next
  capture::Count count_{.watch = capture::Watch{}};
  bool is_over_ = false;

  // The GPU must not run far ahead of the journal, or the cache would grow.
  std::mutex pace_mutex_;
  std::condition_variable pace_changed_;
  bool is_journal_busy_ = false;
  std::int64_t unclaimed_chunks_ = 0;
};

}  // namespace reprise::interpose
