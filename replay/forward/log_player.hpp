#pragma once

#include "replay/worker/replay_context.hpp"

namespace reprise::replay {

// Does logged operations on the GPU, one after another in one stream. The log's order is one that the program allowed.
// Launches and copies are only queued. Each method throws Stuck if an earlier launch is, and otherwise an Error if it
// cannot do its part.
class LogPlayer {
 public:
  // The launch has failed or is still running, so this process can do no more on the GPU.
  struct Stuck {
    capture::Launch launch;
    std::optional<CUresult> fault;
  };

  LogPlayer(ReplayContext& context, std::optional<std::chrono::milliseconds> timeout)
      : context_{context}, gpu_{context.gpu}, timeout_{timeout}, finished_{gpu_.device, sizeof(std::uint32_t)} {}

  // A copy to or from memory that the log does not track is left out: a readback stands for it.
  void copy(const capture::Call& call);
  void give(const capture::Readback& input);
  // Returns how many of its bytes are equal, or nothing if some differ.
  std::optional<std::uint64_t> compare(const capture::Readback& output);
  Bytes read(const capture::Readback& output) const;
  // An allocation of shared memory that held, in the recording, what the replay has not been seen to write there.
  std::optional<std::string> unexplained_write() const;
  void start_again();
  // The cursor's launch. With a seed, it runs beside work that shakes its scheduling.
  void launch(std::optional<std::uint32_t> seed = {});
  // A launch that may wait for the host first gets what the host wrote. True if it has then run.
  bool try_released();
  // The cursor's launch, which is no collective.
  struct Run {
    const Modules::Function* function = nullptr;  // in place of the recorded code
    std::optional<std::uint32_t> seed{};
    std::function<void()> starts_early_behind{};  // queues the launch that it is to depend on
  };
  void run(const Run& how);
  // For other work that is about to be queued in the stream.
  void count_operation();
  // Waits for what is queued. It must come before any other use of the GPU, which would wait without a limit.
  // With a `slowdown`, a launch has that many times the timeout. Once `is_enough`, it counts as still running.
  void finish(int slowdown = 1, const std::function<bool()>& is_enough = {});

 private:
  void write(const capture::Readback& rows, ByteView bytes) const;
  const capture::Allocation* held_at(std::uint64_t address) const;
  void count_launch();
  void run_whole_graph();

  ReplayContext& context_;
  const Gpu& gpu_;
  std::optional<std::chrono::milliseconds> timeout_;
  std::map<std::uint32_t, Modules::Function> functions_;  // by kernel
  std::vector<capture::Setting> limits_;
  bool had_textures_ = false;
  PinnedMemory finished_;  // the stream counts its launches there
  std::uint32_t launches_ = 0;
  std::vector<capture::Launch> queued_;  // the last of those, which may not have finished
  std::uint32_t queued_operations_ = 0;
  std::multimap<std::uint32_t, capture::Readback> for_nodes_;  // of the next graph
  // By address, the inputs in shared memory that no output has followed.
  std::map<std::uint64_t, std::vector<Hash>> from_host_;
  using SharedChunk = std::pair<std::uint64_t, Hash>;  // its address, and what the recording has there
  std::set<SharedChunk> written_;
  std::map<SharedChunk, std::string> unwritten_;  // with the allocation's label
};

}  // namespace reprise::replay
