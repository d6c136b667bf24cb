#pragma once

#include <set>

#include "capture/write/process_writer.hpp"
#include "replay/memory/gpu_memory.hpp"
#include "replay/supervisor/protocol.hpp"

namespace reprise::replay {

// Writes launches of a forward replay as an ordinary capture, with snapshots.
class Regenerator {
 public:
  // The job's capture has no such process yet.
  Regenerator(const capture::Cursor& cursor, GpuMemory& memory, const ForwardJob& job);

  // These three are about the cursor's launch. `shared` is the shared memory whose contents the log gave for it.
  void add_launch() { pending_.push_back({cursor_.launch()}); }
  void before_launch(const std::set<std::uint32_t>& shared);
  void after_launch();
  // That launch has failed as in the program. It does nothing unless the launch is pending.
  void note_failure(std::uint64_t launch, const capture::Catch& caught);

  // Until this, launches wait to learn whether their interval was exact. One with a reason gets no snapshots.
  void commit(const std::function<std::string(std::uint64_t launch)>& skip_reason_of);
  void finish();

 private:
  struct Pending {
    capture::Launch launch;
    std::vector<capture::Record> records{};  // that come before it
    std::optional<capture::StateChange> before{};
    std::optional<capture::StateChange> after{};
  };

  void add(capture::Record record);
  void follow_cursor();
  void define_module();
  void store(std::span<const capture::ChunkChange> changes);
  capture::StateChange snapshot();
  capture::StateChange snapshot_of(AllocationIds reached);

  const capture::Cursor& cursor_;
  const capture::Process& process_;
  GpuMemory& memory_;
  const ForwardJob& job_;
  std::atomic<std::int64_t> room_;
  capture::ProcessWriter writer_;
  capture::MemoryState written_;  // once the pending launches are
  std::vector<Pending> pending_;
  std::set<std::uint32_t> modules_;
  std::map<std::uint32_t, AllocationIds> leads_to_;  // by what each allocation has held at any time
};

}  // namespace reprise::replay
