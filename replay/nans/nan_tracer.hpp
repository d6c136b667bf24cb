#pragma once

#include <variant>

#include "capture/read/selection.hpp"
#include "replay/forward/log_player.hpp"
#include "replay/nans/nan_flow.hpp"

namespace reprise::replay {

// Counts the NaNs in the tensors of each launch of a forward replay, on both sides of it and without waiting for it.
class NanTracer {
 public:
  NanTracer(const Gpu& gpu, const snapshot::Kernels& kernels, LogPlayer& player, const capture::Cursor& cursor,
            const capture::Selection& selection, const analysis::Rules& rules);

  // Before the record is played.
  void follow(const capture::Record& record);
  // Has the player run the cursor's.
  void launch();

  // Whether the cursor no longer has the memory of one of them.
  bool is_gone(std::span<const capture::Tensor> tensors) const;
  // Of those that hold NaNs now.
  std::vector<results::NanTrace> traces_of(std::span<const capture::Tensor> tensors);
  // Of the last that was given to a collective, and had not come from one.
  std::vector<results::NanTrace> traces_of_sent(bool has_scaler);

 private:
  struct Counted {
    std::vector<std::size_t> ends;  // in `probes_`: where the first tensor's begin, and where each one's end
  };
  struct QueuedLaunch {
    NanFlow::Launch launch;
    Counted before;
    Counted after;  // none for a collective
  };

  NanFlow::Launch describe_launch();
  analysis::KnownTensor known(const capture::Tensor& tensor, const capture::Block* block) const;
  Counted count(const std::vector<std::vector<probe::Probe>>& probes);
  probe::NanCount result(const Counted& counted, std::size_t operand) const;
  void make_room(std::size_t probes);
  void catch_up();
  void add(QueuedLaunch& queued);

  const Gpu& gpu_;
  const snapshot::Kernels& kernels_;
  LogPlayer& player_;
  const capture::Cursor& cursor_;
  const capture::Selection& selection_;
  const analysis::Rules& rules_;
  PinnedMemory memory_;
  std::span<probe::Probe> probes_;
  std::size_t used_ = 0;

  NanFlow flow_;
  std::vector<std::variant<QueuedLaunch, std::function<void()>>> queued_;
  std::vector<results::NanTrace> sent_;
  std::set<std::uint64_t> new_blocks_;  // by id
  std::set<std::uint64_t> used_in_graph_;
  std::optional<std::pair<std::uint32_t, std::uint64_t>> graph_launch_;
  // What the next input is.
  results::NanTrace::Start input_ = results::NanTrace::Start::allocation;
  capture::Origin input_origin_;
  std::multimap<std::uint32_t, std::pair<std::uint64_t, std::uint64_t>> for_nodes_;  // addresses and sizes of inputs
};

}  // namespace reprise::replay
