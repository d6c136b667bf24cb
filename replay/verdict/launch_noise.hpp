#pragma once

#include "diff/compare/noise_gauge.hpp"
#include "replay/memory/gpu_memory.hpp"

namespace reprise::replay {

// How the runs of one piece of code on one launch vary, buffer by buffer. A run is given as the chunks in which it
// differs from the recording.
class LaunchNoise {
 public:
  using Judgements = std::map<analysis::Buffer::Key, diff::NoiseGauge::Judgement>;

  explicit LaunchNoise(const analysis::LaunchBuffers& buffers) : buffers_{buffers} {}

  void add_run(const Chunks& run);
  // Once, after the first run.
  void add_recording();

  // For each buffer in which `result` is unlike the first run, or which varies.
  Judgements judge(const Chunks& result, bool is_other_code);
  // Null for a buffer that no run has changed.
  const diff::NoiseGauge* gauge_of(analysis::Buffer::Key buffer) const;

 private:
  // Calls visit(key, gauge, the parts of `run` that are unlike the first) for every buffer that has a gauge by then.
  template <class Visit>
  void each_buffer(const Chunks& run, const Visit& visit);

  const analysis::LaunchBuffers& buffers_;
  std::optional<Chunks> first_;
  std::map<analysis::Buffer::Key, diff::NoiseGauge> gauges_;
};

}  // namespace reprise::replay
