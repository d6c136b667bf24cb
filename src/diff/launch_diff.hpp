#pragma once

#include "capture/cursor.hpp"
#include "diff/difference.hpp"

namespace reprise::diff {

enum class Outcome { equal, different, skipped };
constexpr std::array<std::string_view, 3> enum_names(Outcome /*unused*/) { return {"equal", "different", "skipped"}; }

struct LaunchComparison {
  Outcome outcome = Outcome::equal;
  std::string reason{};
  std::vector<Difference> differences{};  // in terms of the first run
};

// The outcome, if either run has no result to compare.
std::optional<LaunchComparison> without_results(const capture::Launch& first, const capture::Launch& second);

// Compares the results of one launch in two runs. Only bytes that it changed in either run count: the rest may be
// another launch's doing, or never written at all.
LaunchComparison compare_launch(const capture::Cursor& first, const capture::Cursor& second);

}  // namespace reprise::diff
