#pragma once

#include "capture/write/process_writer.hpp"
#include "record/flight/stream_progress.hpp"
#include "record/snapshots/ring_drainer.hpp"

namespace reprise::interpose {

// Where the journal puts what it has brought into order. Only store() may be called from other threads than its own.
// Any method may throw.
class RecordSink {
 public:
  RecordSink() = default;
  RecordSink(RecordSink&&) = delete;
  virtual ~RecordSink() = default;

  virtual void store(std::vector<capture::Chunk> chunks, capture::Effort effort) = 0;
  // Of a module, whose room has been granted.
  virtual void store_code(Hash hash, ByteView bytes) = 0;
  // As of the last launch.
  virtual const capture::MemoryState& memory() const = 0;
  // Returns what the next launch or state record names it by.
  virtual std::uint64_t add_state(capture::StateChange change) = 0;
  // Its chunks have been named in a state, or never will be.
  virtual void done_with(const Snapshot& /*snapshot*/) {}
  virtual void add(const capture::Record& record, const LaunchMark& mark) = 0;
  // `whole` stands for all the nodes.
  virtual void add_graph(const capture::GraphLog& graph, const capture::Launch& whole, const LaunchMark& mark) = 0;
  // All that came earlier has been added, and no chunk is on its way.
  virtual void before_checkpoint(bool /*is_stored*/) {}
  // The journal has work that it can do without the GPU or store(), so store() may wait for it.
  virtual void set_journal_busy(bool /*is_busy*/) {}
};

inline capture::Repeat repeat_of(const capture::Launch& whole, const LaunchMark& mark) {
  return {0,
          0,
          mark.launches,
          whole.number,
          whole.graph.value().launch,
          whole.stream,
          whole.thread,
          whole.stack,
          whole.ranges,
          whole.unselected};
}

// Writes everything to the capture as it comes.
class FileSink final : public RecordSink {
 public:
  explicit FileSink(capture::ProcessWriter& writer) : writer_{writer} {}

  void store(std::vector<capture::Chunk> chunks, capture::Effort effort) override {
    writer_.chunks().store(std::move(chunks), effort);
  }
  void store_code(Hash hash, ByteView bytes) override { writer_.chunks().store(hash, bytes); }
  const capture::MemoryState& memory() const override { return writer_.memory(); }
  std::uint64_t add_state(capture::StateChange change) override { return writer_.append_state(change); }
  void add(const capture::Record& record, const LaunchMark& /*mark*/) override { writer_.append(record); }
  void add_graph(const capture::GraphLog& graph, const capture::Launch& whole, const LaunchMark& mark) override {
    writer_.append_graph(graph, repeat_of(whole, mark));
  }

 private:
  capture::ProcessWriter& writer_;
};

}  // namespace reprise::interpose
