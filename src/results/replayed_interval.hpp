#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "results/nan_trace.hpp"

namespace reprise::results {

// The operations from one checkpoint to the next, as a forward replay found them.
struct ReplayedInterval {
  enum class Outcome {
    exact,     // its outputs and the checkpoint at its end are equal
    rounding,  // it drifted from launches on that vary by float rounding
    drifted,
    fault,  // as in the recording
    hang,   // the same
    skipped,
  };

  std::uint32_t process = 0;
  std::uint32_t number = 0;  // of the checkpoints before it
  std::uint64_t first_launch = 0;
  std::uint64_t launches = 0;
  Outcome outcome = Outcome::skipped;
  std::string reason{};
  std::optional<std::uint64_t> equal_after{};  // the last launch after which a comparison was equal
  std::uint64_t output_bytes = 0;              // compared, and equal
  std::uint64_t checkpoint_bytes = 0;
  std::vector<std::uint64_t> varying_launches{};  // that all its drift can start at, one for each kernel
  std::string gap{};                              // why its log is not enough from some place on
  bool outlived_failure = false;  // it ran all the work in which the program's had failed, and did not fail
  // Where a NaN was sought: one for each tensor that held it again. None if the replay did not get there.
  std::optional<std::vector<NanTrace>> nan_traces{};
  REPRISE_FIELDS(process, number, first_launch, launches, outcome, reason, equal_after, output_bytes, checkpoint_bytes,
                 varying_launches, gap, outlived_failure, nan_traces)

  bool has_failed() const { return outcome == Outcome::fault || outcome == Outcome::hang; }
  bool was_compared() const {
    return outcome == Outcome::rounding || outcome == Outcome::drifted || output_bytes + checkpoint_bytes != 0;
  }
};

constexpr std::array<std::string_view, 6> enum_names(ReplayedInterval::Outcome /*unused*/) {
  return {"exact", "rounding", "drifted", "fault", "hang", "skipped"};
}

}  // namespace reprise::results
