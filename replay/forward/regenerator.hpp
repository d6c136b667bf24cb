#pragma once

#include <set>

#include "capture/write/process_writer.hpp"
#include "replay/memory/gpu_memory.hpp"

namespace reprise::replay {

// Writes launches of a forward replay as an ordinary capture, with snapshots.
class Regenerator {
 public:
  // `folder` is a capture that has no such process yet.
  Regenerator(const capture::Cursor& cursor, GpuMemory& memory, const fs::path& folder);

  // These three are about the cursor's launch. `shared` is the shared memory whose contents the log gave for it.
  void add_launch() { pending_.push_back({cursor_.launch()}); }
  void before_launch(const std::set<std::uint32_t>& shared);
  void after_launch();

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
  capture::StateChange snapshot();

  const capture::Cursor& cursor_;
  const capture::Process& process_;
  GpuMemory& memory_;
  std::atomic<std::int64_t> room_;
  capture::ProcessWriter writer_;
  capture::MemoryState written_;  // once the pending launches are
  std::vector<Pending> pending_;
  std::set<std::uint32_t> modules_;
};

}  // namespace reprise::replay
