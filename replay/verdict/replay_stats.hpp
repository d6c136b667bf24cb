#pragma once

#include <set>

#include "replay/verdict/launch_noise.hpp"
#include "results/replay_result.hpp"

namespace reprise::replay {

// Code whose result differs is run this often at least. While its spread has yet to explain that, it is run on.
inline constexpr std::uint32_t kFewestReplays = 8;
constexpr std::uint32_t most_replays(bool they_vary) { return they_vary ? 48 : 16; }

// What the replays of one launch have shown. Noise is always that of the recorded code: other code cannot excuse itself
// by varying.
class ReplayStats {
 public:
  // The worst over all buffers, the mildest first.
  enum class Finding {
    exact,
    close,       // within the tolerance, or ignored
    rounding,    // the recorded code varies by float rounding, and that explains the difference
    accepted,    // the same with a larger spread, which a rule accepts
    large,       // and which none does
    unmeasured,  // other code varies, and the recorded code cannot be run beside it
    undecided,   // within the tolerance if a type was guessed right
    unexplained,
  };
  // Runs the recorded code, beside other work or not, and gives the chunks that differ from the recording.
  using RunControl = std::function<std::vector<ChunkKey>(std::uint32_t number)>;

  ReplayStats(const analysis::LaunchBuffers& buffers, GpuMemory& memory, bool is_other_code, RunControl run_control)
      : buffers_{buffers}, memory_{memory}, is_other_code_{is_other_code}, run_control_{std::move(run_control)} {}

  // Memory holds a replay's result, which differs from the recording in these chunks. Afterwards it may not.
  void add_replay(const std::vector<ChunkKey>& different);
  bool has_seen(const std::vector<ChunkKey>& different) const {
    return results_.contains(memory_.fingerprint(different));
  }

  bool replays_vary() const { return results_.size() > 1; }
  bool control_has_run() const { return control_runs_ != 0; }
  bool control_varies() const { return control_results_.size() > 1; }
  bool is_within_tolerance() const;
  // This may take more runs of the recorded code.
  Finding finding();
  const results::Spread& spread() const { return spread_; }
  // Between the recording and the replay that the rules think worst of.
  const std::vector<diff::Difference>& differences() const { return differences_; }
  // Those that would accept every buffer whose last finding was `large`.
  std::vector<std::string> rules_to_accept() const;

 private:
  struct Watched {
    std::optional<std::uint32_t> argument;
    diff::Standing standing = diff::Standing::ignored;  // the worst in any replay
    // Against the recorded code's noise: the worst finding, and the elements that were outliers in every replay.
    diff::NoiseGauge::Judgement against_control{};
    Finding finding = Finding::close;
  };

  // Returns the buffers that are not within the tolerance.
  std::set<analysis::Buffer::Key> compare_with_recording(const std::vector<ChunkKey>& different);
  bool run_control_on();
  void judge_against_control();
  Finding finding_for(analysis::Buffer::Key key, const Watched& watched, const LaunchNoise::Judgements& own) const;

  const analysis::LaunchBuffers& buffers_;
  GpuMemory& memory_;
  bool is_other_code_;
  RunControl run_control_;  // empty, if there is nothing to compare with

  Chunks last_;                                     // the latest replay with a result of its own
  std::set<analysis::Buffer::Key> last_unsettled_;  // its buffers that are not within the tolerance
  std::set<Hash> results_;
  LaunchNoise own_noise_{buffers_};
  std::uint32_t control_runs_ = 0;
  std::set<Hash> control_results_;
  LaunchNoise control_noise_{buffers_};
  std::map<analysis::Buffer::Key, Watched> watched_;
  std::vector<diff::Difference> differences_;
  results::Spread spread_;
};

}  // namespace reprise::replay
