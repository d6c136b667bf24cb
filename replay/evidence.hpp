#pragma once

#include "diff/difference.hpp"
#include "diff/noise_gauge.hpp"
#include "replay/gpu_memory.hpp"

namespace reprise::replay {

// What repeated replays of a launch that differs have shown. The first replay is the reference for the others.
class Evidence {
 public:
  // Memory holds the first replay's result, which differs from the recording in these chunks.
  Evidence(const capture::Cursor& cursor, GpuMemory& memory, const std::vector<ChunkKey>& different);

  // The same for each later replay.
  void add_replay(const std::vector<ChunkKey>& different);
  // The chunks in which the result now in memory differs from the reference.
  std::vector<ChunkKey> unlike_reference(const std::vector<ChunkKey>& different) const;

  bool replays_vary() const;
  // The worst over all buffers.
  diff::NoiseGauge::Finding finding() const;
  // Between the recording and the reference.
  const std::vector<diff::Difference>& differences() const { return differences_; }

 private:
  struct Reference {
    Hash hash;
    Bytes bytes;
  };
  using Measure = void (diff::NoiseGauge::*)(std::uint64_t, ByteView, ByteView);

  Bytes recorded(ChunkKey key) const;
  void gauge(Measure measure, ChunkKey key, ByteView reference, ByteView other);

  const capture::Cursor& cursor_;
  GpuMemory& memory_;
  std::vector<capture::ArgumentPointer> pointers_;
  std::map<ChunkKey, Reference> reference_;  // elsewhere, the reference equals the recording
  std::map<std::pair<std::uint32_t, std::uint64_t>, diff::NoiseGauge> gauges_;
  std::vector<diff::Difference> differences_;
};

}  // namespace reprise::replay
