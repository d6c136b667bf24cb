#pragma once

#include "capture/write/spool.hpp"
#include "record/checkpoints/memory_budget.hpp"
#include "record/flight/flight_recorder.hpp"

namespace reprise::interpose {

// For --on with checkpoints: keeps the last two segments of the log in the spool. Each begins at a checkpoint. The
// flight recorder is told of the launches too, so it can name the one that fails even if they have to be given up.
class RollingLog final : public RecordSink {
 public:
  // `stop` is told why, if the spool cannot take a record.
  RollingLog(FlightRecorder& flight, std::uint32_t process, capture::ProcessInfo info,
             const options::RecordOptions& options, std::function<void(const std::string&)> stop);
  ~RollingLog() override = default;

  void store(std::vector<capture::Chunk> chunks, capture::Effort effort) override;
  void store_code(Hash hash, ByteView bytes) override { cache_.store({hash, bytes}); }
  const capture::MemoryState& memory() const override { return writer_ ? writer_->memory() : flight_.memory(); }
  std::uint64_t add_state(capture::StateChange change) override;
  void add(const capture::Record& record, const LaunchMark& mark) override;
  void add_graph(const capture::GraphLog& graph, const capture::Launch& whole, const LaunchMark& mark) override;
  void before_checkpoint(bool is_stored) override;

  void flush();
  void seal(std::map<std::string, std::string> libraries);
  // Gives all its room back.
  void give_up();

 private:
  struct Segment {
    std::uint64_t number = 0;
    std::vector<Hash> holds{};  // on the chunks that no later segment needs
    std::uint64_t log_bytes = 0;
  };

  fs::path folder_of(const Segment& segment) const { return packs_.folder() / std::to_string(segment.number); }
  void write(const std::function<void(capture::LogWriter&)>& writes);
  void begin_segment(std::optional<std::uint64_t> next_launch);
  void drop_earlier_segment();
  void stop_at(const std::exception& error);

  FlightRecorder& flight_;
  capture::Spool spool_;
  capture::ProcessFiles packs_;
  capture::ProcessInfo info_;
  std::function<void(const std::string&)> stop_;
  MemoryBudget budget_;
  ChunkCache cache_;
  std::optional<capture::LogWriter> writer_;  // none once it is given up
  std::vector<capture::Record> definitions_;
  std::optional<Segment> earlier_;
  Segment current_;
  bool begins_segment_ = false;  // at the coming checkpoint
  bool has_ended_ = false;       // at a checkpoint that is not stored
  bool is_given_up_ = false;
};

}  // namespace reprise::interpose
