#pragma once

#include "diff/replay_result.hpp"
#include "replay/evidence.hpp"
#include "replay/excuses.hpp"
#include "replay/launcher.hpp"
#include "replay/textures.hpp"

namespace reprise::replay {

// Runs the launch that a cursor stands on, as often as it takes to give a verdict.
class Replayer {
 public:
  // Is told, as each phase begins, the result that holds if it never ends, and is_partial().
  using PhaseListener = std::function<void(const diff::ReplayedLaunch&, bool)>;

  Replayer(const Gpu& gpu, AddressSpace& space, capture::Cursor& cursor, bool reach_first, PhaseListener listener);

  // Throws only Damage. After a result that has a phase, the GPU may have failed.
  diff::ReplayedLaunch replay();
  // Some memory was left out, so a fault or a hang means nothing yet.
  bool is_partial() const { return memory_.is_partial(); }

 private:
  class Fault : public Error {
   public:
    using Error::Error;
  };

  void begin(diff::Phase phase);
  void run_all();
  // Returns the chunks that differ from the recording.
  std::vector<ChunkKey> run_once(const Modules::Function& function, bool beside_other_work);
  void judge(const Modules::Function& function, const std::vector<ChunkKey>& different);
  std::optional<Excuse> excuse_from_outside(const std::vector<ChunkKey>& different) const;
  bool reads_outside_scope(const Modules::Function& function, const Evidence& evidence);
  void conclude_fault(const std::string& error);
  std::optional<std::uint32_t> argument_into(std::uint32_t allocation) const;

  const Gpu& gpu_;
  const capture::Cursor& cursor_;
  PhaseListener listener_;
  GpuMemory memory_;
  Modules modules_;
  Launcher launcher_;
  Textures textures_;

  diff::ReplayedLaunch result_;
  diff::Phase phase_ = diff::Phase::read;
  image::Hazards hazards_;
};

// A result that says only which launch it is, and that it was skipped.
diff::ReplayedLaunch skipped(const capture::Process& process, const capture::Launch& launch, std::string reason);

}  // namespace reprise::replay
