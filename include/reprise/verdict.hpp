#pragma once

#include <array>
#include <string_view>

namespace reprise {

/// How a replayed launch compares with its recording.
enum class Verdict {
  exact,             ///< Every byte in scope equals the recording.
  close,             ///< Differences lie within a tolerance that the user asked for.
  nondeterministic,  ///< Replays differ from one another about as much as from the recording.
  mismatch,          ///< Any other difference.
  fault,             ///< The launch failed on the GPU.
  hang,              ///< The launch ran past the timeout.
  skipped,           ///< Not compared.
};

constexpr std::array<std::string_view, 7> enum_names(Verdict /*unused*/) {
  return {"exact", "close", "nondeterministic", "mismatch", "fault", "hang", "skipped"};
}

/// How a launch compares between two recordings.
enum class Outcome {
  equal,             ///< It wrote the same.
  close,             ///< Differences lie within a tolerance that the user asked for.
  nondeterministic,  ///< Another good run, or a rule, accepts the difference.
  different,         ///< Any other difference.
  skipped,           ///< Not compared.
};

constexpr std::array<std::string_view, 5> enum_names(Outcome /*unused*/) {
  return {"equal", "close", "nondeterministic", "different", "skipped"};
}

/// The exit status of every command.
enum class ExitStatus {
  holds = 0,         ///< Everything selected was compared, and holds.
  finding = 1,       ///< A mismatch, fault or hang, or runs that diverge.
  error = 2,         ///< Usage, a damaged capture, no GPU.
  inconclusive = 3,  ///< Nothing was compared, or something could not be.
};

}  // namespace reprise
