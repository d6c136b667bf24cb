#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "record/checkpoints/rolling_log.hpp"
#include "record/journal/recycling_queue.hpp"
#include "record/journal/size_budget.hpp"
#include "record/snapshots/unattributed_writes.hpp"

namespace reprise::interpose {

// The snapshots around a launch, which the GPU has yet to take. 0 stands for one that could not be queued.
struct PendingSnapshots {
  std::shared_ptr<RingDrainer> drainer;
  std::uint32_t before = 0;
  std::uint32_t after = 0;
  bool follows_unrecorded_work = false;
  std::optional<std::uint32_t> restarts_context{};  // whose memory `before` reports as if it were all new
  std::vector<std::uint32_t> reached{};             // by its roots, or made during the launch
  std::optional<AuditEntry> audit_entry{};          // its audit comes first
  std::optional<std::uint64_t> checkpoint{};        // `before` is one, after so many launches
  bool is_unstored = false;                         // and has only hashes
};

// Takes records from the program's threads, and writes them in order on a thread of its own.
class Journal {
 public:
  // They are called on the journal's thread.
  struct Callbacks {
    // Every 20 ms or so, until it is true.
    std::function<bool()> is_triggered;
    // Under --on, once an event has ended the recording and the capture is sealed.
    std::function<void()> ended_early;
    // With each record, and then each node of a graph, once the sink has it.
    std::function<void(const capture::Record&)> follow{};
  };
  // Starts writing. Until then, records wait in memory.
  void open(const fs::path& capture, capture::ProcessInfo info, const options::RecordOptions& options,
            Callbacks callbacks);
  // Writes what is queued and seals the process's part. Collectors must have been closed.
  void close();
  const capture::ProcessFiles& files() const { return writer_->files(); }

  // `complete` is called on the journal's thread before the record is written, and may wait briefly.
  void add(capture::Record record, std::function<void(capture::Record&)> complete = {});
  // It runs on that thread too, in its turn.
  void add_task(std::function<void()> task);
  // For any of those. Both are about all that came before.
  void flush();
  const capture::MemoryState& memory() const { return sink_->memory(); }
  // For one that has to wait for the GPU, however long that takes.
  void await_gpu(const std::function<void()>& wait);
  // What only the recorder knows of a call.
  struct CallFacts {
    std::optional<std::uint32_t> site;
    std::optional<std::uint64_t> iteration;
    std::optional<std::uint64_t> contents;
    std::optional<capture::Tensor> source_tensor;
  };
  void add_call(const LoggedCall& call, std::unique_ptr<CallFacts> facts = {});
  void add_note(std::string text, std::string unsupported_call = {});
  // A note that the user is told as well, unless it has been given before.
  void tell_once(const std::string& text);
  // Work that the program had left concurrent was put in order.
  void note_ordering();
  // Stores the module unless that has been done.
  void add_module(std::uint32_t id, const std::function<std::pair<capture::Module, Bytes>()>& describe);
  // Gives the launch its number. With `nodes`, it stands for those. Returns the number of the next.
  std::uint64_t add_launch(capture::Launch launch, PendingSnapshots snapshots, const LaunchMark& mark = {},
                           std::shared_ptr<const capture::GraphLog> nodes = {});
  // Returns once the sink is ready for it. No record may be waiting for the GPU.
  void prepare_checkpoint(bool is_stored);
  // For an audit, a checkpoint, or a launch that the driver refused.
  void add_snapshots(PendingSnapshots snapshots);
  void count_launch() { ++seen_; }
  std::atomic<std::uint64_t>& launch_count() { return seen_; }
  std::uint64_t next_launch() const { return seen_; }

  // Returns once every launch that the GPU has finished is in the files, where it outlives even kill -9.
  void persist_finished();
  // The same for all records, none of which may still be waiting for the GPU.
  void persist_all() { persist_first(items()); }
  void persist_first(std::uint64_t items);
  std::uint64_t items();

  // Returns once the flight recorder has dealt with it. Collectors must have been closed.
  void raise(FailureEvent failure);

  // For the collectors. False when the chunks were not stored.
  bool store_chunks(std::vector<capture::Chunk> chunks, capture::Effort effort);
  std::uint64_t room() const { return rolling_log_ ? UINT64_MAX : budget_->room(); }

  // Goes on as with --state none. The first reason is told to the user, and is the gap of all later launches.
  void stop_snapshots(const std::string& reason);
  bool snapshots_stopped() const { return snapshots_stopped_; }
  std::string stop_reason();

 private:
  struct QueuedCall {
    LoggedCall call;
    std::uint32_t thread;
    std::uint64_t next_launch;
    std::unique_ptr<CallFacts> facts;
  };
  struct Item {
    std::optional<capture::Record> record;
    PendingSnapshots snapshots{};
    Bytes image{};
    LaunchMark mark{};
    std::vector<QueuedCall> calls{};  // they come first
    std::function<void(capture::Record&)> complete{};
    std::shared_ptr<const capture::GraphLog> nodes{};
    std::function<void()> task{};
  };
  struct QueuedLaunch {
    std::uint64_t item;
    std::shared_ptr<RingDrainer> drainer;
    std::uint32_t last_snapshot;
  };

  // These six with the lock held.
  void persist(std::unique_lock<std::mutex>& lock, std::uint64_t items);
  std::uint32_t own_thread();
  void push(Item&& item);
  void push_calls();
  void note_unflushed(const PendingSnapshots& snapshots);
  void make_room(std::unique_lock<std::mutex>& lock);

  void run();
  void write_batch(std::list<Item>& batch);
  void write(Item& item);
  bool try_storing(const std::function<void()>& store);
  void write_snapshots(const PendingSnapshots& pending, capture::Launch* launch);
  void write_notes(UnattributedWriteFinder::Notes notes);
  void write_count(bool is_last);
  std::optional<Snapshot> take_snapshot(const PendingSnapshots& pending, std::uint32_t number);
  void list_addresses(const Snapshot& snapshot);
  capture::StateChange change_of(const Snapshot& snapshot) const;
  std::optional<std::uint64_t> write_state(capture::StateChange change);
  void pass_on(const capture::Record& record, const LaunchMark& mark = {});
  void seal();
  bool is_flight_over() const { return flight_ && flight_->is_over(); }
  void run_guarded(const std::function<void()>& write);
  void report_write_failure(const std::exception& error, bool ends_log);

  std::unique_ptr<SizeBudget> budget_;
  std::unique_ptr<capture::ProcessWriter> writer_;
  capture::ProcessInfo info_;
  std::set<Hash> address_chunks_;
  std::optional<FileSink> file_sink_;
  std::optional<FlightRecorder> flight_;
  std::optional<RollingLog> rolling_log_;
  RecordSink* sink_ = nullptr;  // the last of those that there is
  bool stores_bytes_ = false;
  std::thread thread_;
  std::atomic<std::uint64_t> seen_ = 0;
  std::atomic<bool> snapshots_stopped_ = false;
  std::atomic<bool> has_noted_ordering_ = false;

  // The writing thread alone uses these.
  Callbacks callbacks_;
  std::uint64_t written_ = 0;
  UnattributedWriteFinder write_finder_;
  capture::Count count_written_;
  std::chrono::steady_clock::time_point count_written_at_;
  bool broken_ = false;
  bool is_sealed_ = false;

  std::mutex modules_mutex_;
  std::set<std::uint32_t> modules_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable progress_;
  std::vector<QueuedCall> calls_;  // since the last item; they go with the next
  RecyclingQueue<Item> queue_;
  std::deque<QueuedLaunch> unflushed_launches_;
  std::set<std::string> told_;
  std::string stop_reason_;
  std::optional<FailureEvent> failure_;
  std::uint32_t threads_ = 0;
  std::uint64_t pushed_ = 0;
  std::uint64_t flushed_ = 0;
  std::uint64_t wanted_flushed_ = 0;
  bool running_ = false;
  bool waiting_for_gpu_ = false;
  bool closing_ = false;
};

}  // namespace reprise::interpose
