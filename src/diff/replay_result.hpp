#pragma once

#include "diff/difference.hpp"
#include "reprise/verdict.hpp"

namespace reprise::diff {

enum class Phase { read, reserve, load, restore, launch, compare };
constexpr std::array<std::string_view, 6> enum_names(Phase /*unused*/) {
  return {"read", "reserve", "load", "restore", "launch", "compare"};
}

struct ReplayedLaunch {
  std::uint32_t process = 0;
  std::uint64_t number = 0;
  std::string symbol;
  Verdict verdict = Verdict::skipped;
  std::string reason{};
  std::optional<Phase> phase{};             // in which an error came
  std::optional<std::uint32_t> argument{};  // that the error is about
  std::uint32_t replays = 0;
  bool beyond_rounding = false;  // of a nondeterministic launch
  std::vector<Difference> differences{};
  bool from_ptx = false;  // it was recorded on another architecture, and its PTX was compiled for this one
  REPRISE_FIELDS(process, number, symbol, verdict, reason, phase, argument, replays, beyond_rounding, differences,
                 from_ptx)
};

struct ReplayResult {
  std::vector<ReplayedLaunch> launches;
  std::string gpu;  // empty when no launch needed one
  // What keeps the capture from being called a match, apart from its launches.
  std::vector<std::string> doubts;
  std::optional<std::string> damage;

  std::uint64_t count(Verdict verdict) const;
  ExitStatus exit_status(bool allow_skipped) const;
};

}  // namespace reprise::diff
