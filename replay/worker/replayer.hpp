#pragma once

#include "replay/verdict/replay_stats.hpp"
#include "replay/verdict/skip_reasons.hpp"
#include "replay/worker/replay_context.hpp"

namespace reprise::replay {

// Runs the launch that a cursor stands on, as often as it takes to give a verdict.
class Replayer {
 public:
  // Is told, as each phase begins, the result that holds if it never ends.
  using PhaseListener = std::function<void(Message)>;
  // The recorded code faulted on a pattern. That says nothing of the launch, which a new worker must take up again.
  struct UnsafePattern : std::exception {};

  Replayer(ReplayContext& context, const Settings& settings, const analysis::Rules& rules, PhaseListener listener);

  // Throws only Damage and UnsafePattern. After a result that has a phase, the GPU may have failed.
  results::ReplayedLaunch replay(const Variant& variant, bool runs_once = false);
  // Of the last replay, if that ran.
  const Setup& setup() const { return setup_.value(); }
  std::chrono::milliseconds took() const { return took_.value_or(std::chrono::milliseconds{}); }

 private:
  class Fault : public Error {
   public:
    using Error::Error;
  };

  // How the recorded code fared with the recorded geometry. What it does not lack is no excuse for other code.
  enum class Control { not_run, differs, exact };

  // Some memory was left out, so a fault or a hang means nothing yet.
  bool is_partial() const { return memory_.is_partial(); }
  void begin(results::Phase phase);
  void run_all(const Variant& variant);
  void run_control();
  Setup load(const Variant& variant);
  Setup prepare(const Variant& variant);
  // These two are about the result that memory holds.
  bool is_untouched(ChunkKey key) const;
  std::vector<std::uint32_t> find_written_by_others(const std::vector<ChunkKey>& different) const;
  std::vector<ChunkKey> run_first(const Setup& setup);
  // Returns the chunks that differ from the recording. Runs with an odd number have other work beside them.
  std::vector<ChunkKey> run_once(const Setup& setup, std::uint32_t number = 0, const Chunks& patterned = {});
  // The same for a run that is no replay of the variant as it was recorded, and is not counted.
  std::vector<ChunkKey> run_aside(const Setup& setup, std::uint32_t number = 0, const Chunks& patterned = {});
  void judge(const Setup& setup, const std::vector<ChunkKey>& different);
  ReplayStats::Finding replay_until_known(const Setup& setup, ReplayStats& stats);
  void check_stores(const Setup& setup, const analysis::LaunchBuffers& buffers);
  void explain(const Setup& setup, const ReplayStats& stats, const std::optional<SkipReason>& from_outside);
  std::optional<SkipReason> outside_skip_reason(const std::vector<ChunkKey>& different) const;
  bool reads_outside_scope(const Setup& setup, const ReplayStats& stats);
  void conclude_overrun(const GpuMemory::Overrun& overrun);
  void conclude_fault(const std::string& error);
  std::optional<std::uint32_t> argument_into(std::uint32_t allocation) const;

  ReplayContext& context_;
  const Gpu& gpu_;
  const capture::Cursor& cursor_;
  const Settings& settings_;
  const analysis::Rules& rules_;
  PhaseListener listener_;
  GpuMemory& memory_;
  Modules& modules_;
  Launcher& launcher_;
  Textures& textures_;
  const std::vector<std::string>& unsafe_patterns_;

  std::optional<Setup> setup_;
  std::optional<Setup> control_setup_;
  std::optional<std::chrono::milliseconds> took_;  // its first run that finished
  std::string pattern_;                            // the buffer that holds one, while the recorded code runs on it
  Chunks leftovers_;                               // in the memory that a whole graph allocates
  results::ReplayedLaunch result_;
  results::Phase phase_ = results::Phase::read;
  image::Hazards hazards_;
  bool runs_once_ = false;
  Control control_ = Control::not_run;
};

// A result that says only which launch it is, and that it was skipped.
results::ReplayedLaunch skipped(const capture::Process& process, const capture::Launch& launch, std::string reason);

}  // namespace reprise::replay
