#pragma once

#include "analysis/nonfinite.hpp"
#include "capture/format/seen_nan.hpp"
#include "replay/forward/forward.hpp"

namespace reprise::cli {

// Decides whether a NaN that a process has seen is an event, and finds the launch to blame, by forward replays.
class NanSearch {
 public:
  // An interval of a segment.
  struct Stretch {
    const capture::Process* log;
    std::uint32_t interval;
  };
  struct Outcome {
    enum class Verdict { harmless, undecided, event };
    Verdict verdict = Verdict::harmless;
    capture::Catch caught{capture::Event::nan};  // its details say why, whatever the verdict
    std::optional<std::pair<Stretch, std::uint64_t>> launch{};
  };

  // The segments come oldest first. `job` is what each replay's has in common.
  NanSearch(std::span<const capture::Process> segments, replay::ReplayOptions options, replay::ForwardJob job,
            replay::Progress progress);

  // Throws an Error if no replay could begin.
  Outcome examine(const capture::SeenNan& seen) const;
  // Writes the launch that is blamed, with its inputs.
  void regenerate(const Outcome& outcome, const fs::path& capture, replay::ForwardJob job) const;

 private:
  results::ReplayedInterval run(Stretch stretch, const replay::ForwardJob& job,
                                std::vector<std::string> ranges = {}) const;
  std::vector<Stretch> stretches_before(std::uint64_t next_launch) const;
  Outcome examine_tensors(const capture::SeenNan& seen, const std::string& how_seen) const;
  std::vector<analysis::NonFinite> written_nans(Stretch stretch, std::uint64_t first, std::uint64_t end,
                                                std::string& problem) const;
  Outcome examine_untyped(const capture::SeenNan& seen, const std::string& how_seen) const;
  void extend(results::NanTrace& trace, std::span<const Stretch> earlier) const;
  Outcome judge(const results::NanTrace& trace, const capture::SeenNan& seen, const std::string& how_seen) const;

  std::span<const capture::Process> segments_;
  replay::ReplayOptions options_;
  replay::ForwardJob job_;
  replay::Progress progress_;
};

}  // namespace reprise::cli
