#pragma once

#include <set>

#include "diff/noise_gauge.hpp"
#include "diff/replay_result.hpp"
#include "replay/gpu_memory.hpp"

namespace reprise::replay {

// What the replays of one launch have shown. The first that differs from the recording is the reference for the others.
class Evidence {
 public:
  // The worst over all buffers, the mildest first.
  enum class Finding {
    exact,
    close,      // within the tolerance, or ignored
    rounding,   // replays vary by float rounding, and the recording lies within their spread
    accepted,   // the same with a larger spread, which a rule accepts
    large,      // and which none does
    undecided,  // within the tolerance if a type was guessed right
    unexplained,
  };

  Evidence(const diff::LaunchBuffers& buffers, GpuMemory& memory) : buffers_{buffers}, memory_{memory} {}

  // Memory holds a replay's result, which differs from the recording in these chunks.
  void add_replay(const std::vector<ChunkKey>& different);
  // The chunks in which the result now in memory differs from the reference.
  std::vector<ChunkKey> unlike_reference(const std::vector<ChunkKey>& different) const;

  bool replays_vary() const { return results_.size() > 1; }
  Finding finding() const;
  const diff::Spread& spread() const { return spread_; }
  // Between the recording and the replay that the rules think worst of.
  const std::vector<diff::Difference>& differences() const { return differences_; }
  // Those that would accept every buffer whose finding is `large`.
  std::vector<std::string> rules_to_accept() const;

 private:
  using Chunks = std::map<ChunkKey, Bytes>;
  using Measure = void (diff::NoiseGauge::*)(std::uint64_t, ByteView, ByteView);

  struct Watched {
    diff::Buffer buffer;
    diff::NoiseGauge gauge;
  };

  void compare_with_recording(const std::vector<ChunkKey>& different, const Chunks& replayed);
  void gauge(Measure measure, ChunkKey key, ByteView reference, ByteView other);
  Finding finding_for(const Watched& watched) const;

  const diff::LaunchBuffers& buffers_;
  GpuMemory& memory_;
  Chunks reference_;  // elsewhere, the reference equals the recording
  std::map<ChunkKey, Hash> reference_hashes_;
  std::set<Hash> results_;
  std::map<diff::Buffer::Key, Watched> watched_;
  std::map<diff::Buffer::Key, diff::Standing> standings_;  // the worst in any replay
  std::vector<diff::Difference> differences_;
  diff::Spread spread_;
};

}  // namespace reprise::replay
