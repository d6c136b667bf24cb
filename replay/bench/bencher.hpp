#pragma once

#include "replay/bench/stopwatch.hpp"
#include "replay/worker/replayer.hpp"

namespace reprise::replay {

struct Candidate {
  std::string label{};
  Variant variant{};
  std::optional<std::uint32_t> file{};
};

// Checks each variant of the launch that a cursor stands on, and times those that hold, in turns.
class Bencher {
 public:
  Bencher(ReplayContext& context, const Settings& settings, const analysis::Rules& rules,
          const capture::Selection& selection, Replayer::PhaseListener listener);

  bool has_new_code(const capture::Kernel& kernel) const;
  // The result of the variant that fared worst, with all of them in `variants`. As Replayer::replay otherwise.
  results::ReplayedLaunch bench();

 private:
  struct Contender {
    std::size_t variant;
    Setup setup;
  };

  std::vector<Candidate> candidates() const;
  void check(const Candidate& candidate);
  void announce(results::Phase phase);
  void run_round(const Stash& inputs, std::size_t round, bool counts);
  bool has_settled() const;
  void sample();
  void check_last_sample();

  ReplayContext& context_;
  const BenchSettings& settings_;
  Replayer::PhaseListener listener_;
  Replayer replayer_;
  Stopwatch stopwatch_;
  std::deque<std::pair<std::string, NewCode>> new_code_;  // each file apart, with its name
  bool has_warmed_up_ = false;

  std::string running_;  // the label of the variant
  std::size_t last_timed_ = 0;
  results::ReplayedLaunch worst_;
  std::vector<results::TimedVariant> timed_;
  std::vector<Contender> contenders_;
  std::set<ChunkKey> written_;
  std::vector<std::uint32_t> written_by_others_;  // as the recorded variant showed
};

}  // namespace reprise::replay
