#pragma once

#include "check/experiments.hpp"
#include "image/instructions.hpp"
#include "replay/forward/log_player.hpp"
#include "replay/trace/access_marks.hpp"
#include "replay/trace/sanitizer.hpp"

namespace reprise::replay {

// Runs the cursor's launch once, with patches, on memory as it is. Each run throws LogPlayer::Stuck as the player does.
class Tracer {
 public:
  // Without a sanitizer, `why_not` says why.
  Tracer(ReplayContext& context, LogPlayer& player, TraceMemory& memory, AccessMarks& marks, Sanitizer* sanitizer,
         std::string why_not);

  // How many times the timeout a traced run may take.
  void set_slowdown(int slowdown) { slowdown_ = slowdown; }
  image::Instructions instructions();

  // The bytes stay marked. If it cannot be traced, it runs all the same, and the result has no reads.
  // `between_blocks` is of the blocks whose indices differ in that bit.
  checking::Observation trace(unsigned split_bit = 0);
  // Of the last trace. Blocks that race differ in bit 0 or one of these.
  unsigned doubted_bits() const { return doubted_bits_; }
  // Runs only one half of its blocks. Gives what they wrote, or nothing if others ran too.
  std::optional<ByteSet> trace_half(unsigned split_bit, unsigned half);
  // For one who has the launch's result from elsewhere. Its writes may lack some, but its reads lack none.
  checking::Observation trace_alone();

  // The rest gives nothing without a sanitizer, and the launch may then not have run.
  struct Watched {
    std::optional<results::ThreadAccess> access;  // the first read, or the last write
    ByteSet reads_of_block;
  };
  Watched watch(std::uint64_t address, bool is_write, std::optional<capture::Dimensions> block = {});
  // A store to shared memory, and another warp's use of those bytes, with no barrier between them.
  std::optional<std::array<results::ThreadAccess, 2>> find_shared_race();
  // A store to that byte, and another block's use of it.
  std::optional<std::array<results::ThreadAccess, 2>> find_block_race(std::uint64_t address);
  // Where a launch goes wrong that is expected to. The process can do no more on the GPU afterwards.
  struct Failure {
    results::ThreadAccess access;
    Bytes awaited;  // at a hang: what the thread reads again and again, if it does
  };
  std::optional<Failure> find_failure(bool is_hang);

 private:
  using Patches = Sanitizer::Patches;
  struct Abilities {
    bool knows_zero_fill = false;
    bool sees_tma_loads = false;
  };

  const Modules::Function& patched(Patches patches);
  Abilities test_sanitizer();
  void prepare_boxes(trace::State& state);
  void mark_boxes(bool watches) const;
  void run(Patches patches, trace::State state, bool marks, const std::function<bool()>& is_enough = {});
  ByteSet untraced_reads();
  results::ThreadAccess access_of(const trace::Event& event);
  trace::Report& report() const { return *reinterpret_cast<trace::Report*>(report_.host()); }

  ReplayContext& context_;
  const capture::Cursor& cursor_;
  LogPlayer& player_;
  TraceMemory& memory_;
  AccessMarks& marks_;
  Sanitizer* sanitizer_;
  std::string why_not_;
  int slowdown_ = 1;
  unsigned doubted_bits_ = 0;
  PinnedMemory report_;
  std::optional<Abilities> abilities_;
  trace::State boxes_{};
  DeviceList mapped_{memory_};
  CUdeviceptr shadows_ = 0;

  // Patches cannot be switched off, so each set has its own copy of the code.
  std::map<Patches, Modules> modules_;
  std::set<CUmodule> patched_;
  std::map<std::pair<Patches, std::uint32_t>, Modules::Function> functions_;  // by kernel
  std::map<std::uint32_t, image::Instructions> instructions_;
  std::uint64_t start_pc_ = 0;  // of the code that ran last
  const Bytes* cubin_ = nullptr;
};

}  // namespace reprise::replay
