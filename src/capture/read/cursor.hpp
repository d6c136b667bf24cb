#pragma once

#include <functional>
#include <utility>

#include "capture/format/launch_table.hpp"
#include "capture/memory/launch_memory.hpp"
#include "capture/read/capture.hpp"

namespace reprise::capture {

// Or a memset, or a stream's write.
bool is_copy(const Call& call);
// It is a programmatic dependent launch.
bool may_start_early(const Launch& launch);

// Walks a process's launches in order, with the state of memory around each. Throws Damage.
class Cursor final : public LaunchMemory {
 public:
  // Starts at the last keyframe before `first_launch`, so the first launches that it gives may be earlier ones.
  explicit Cursor(const Process& process, std::uint64_t first_launch = 0);

  // Is told of every change as it is applied to memory().
  void watch(std::function<void(const ChunkChange&)> watcher) { watcher_ = std::move(watcher); }
  // The same for each allocation that is added to it or removed.
  void watch_allocations(std::function<void(std::uint32_t id)> watcher) { allocation_watcher_ = std::move(watcher); }
  // Is told of each call in the log, while memory() is as the launch before it left it.
  void watch_calls(std::function<void(const Call&)> watcher) { call_watcher_ = std::move(watcher); }
  // The same for each block that is about to be freed.
  void watch_frees(std::function<void(const BlockFree&)> watcher) { free_watcher_ = std::move(watcher); }

  bool next();
  // Goes on by one record, which it returns.
  std::optional<Record> next_record();
  struct Mark {
    std::uint64_t offset;
    MemoryState memory;
  };
  Mark mark() const { return {journal_.offset(), memory_}; }
  void rewind(const Mark& mark);
  // Until the next launch, memory() has only this part of what it had. The part has all that the launch changed.
  void narrow(const Excerpt& excerpt);

  // While it lives, launch() and kernel() are those of a node of the launch that the cursor stands on.
  class AtNode {
   public:
    AtNode(Cursor& cursor, const StoredNode& node)
        : cursor_{cursor}, graph_{std::exchange(cursor.launch_, launch_of(cursor.launch_, node))} {}
    AtNode(AtNode&&) = delete;
    ~AtNode() { cursor_.launch_ = std::move(graph_); }

   private:
    Cursor& cursor_;
    Launch graph_;
  };

  const Process& process() const { return process_; }
  const Kernel& kernel() const override { return process_.kernel(launch_); }
  const Labels& labels() const override { return process_.labels(); }
  Bytes read_chunk(Hash hash, std::uint64_t size) const override { return process_.chunks().read(hash, size); }
  std::uint64_t line() const { return journal_.record_offset(); }
  // The copies and memsets since the launch before, in order.
  const std::vector<Call>& copies() const { return copies_; }

 private:
  StateChange read(std::uint64_t offset);
  void apply(const StateChange& change);
  void follow(const Record& record);
  void enter(Launch launch);
  void add(const Allocation& allocation);
  void remove(std::uint32_t id);
  void become(const MemoryState& wanted);

  const Process& process_;
  JournalReader journal_;
  StateReader states_;
  std::optional<LaunchList> table_;  // from the first launch on
  std::function<void(const ChunkChange&)> watcher_;
  std::function<void(std::uint32_t)> allocation_watcher_;
  std::function<void(const Call&)> call_watcher_;
  std::function<void(const BlockFree&)> free_watcher_;
  std::optional<MemoryState> whole_;  // while it is narrowed
  std::vector<Call> copies_;
};

// Reads every stored byte, and checks that all that the launches need is there. Throws Damage.
void verify(const Process& process, const std::function<void(std::uint64_t bytes)>& progress,
            Verification depth = Verification::contents);

}  // namespace reprise::capture
