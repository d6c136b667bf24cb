#include "results/check_result.hpp"

#include <algorithm>

namespace reprise::results {
namespace {

// Each layer of a model has a site of its own, but they share the line.
std::string place_in_program(const Work& work) {
  const capture::PythonLine line = work.origin.site.python.value_or(capture::PythonLine{});
  return fmt::format("{} {}:{}", work.symbol, line.file, line.line);
}

}  // namespace

std::string Finding::cause() const {
  std::array<std::string, 2> places{place_in_program(side.work)};
  if (kind == FindingKind::race && other) places[1] = place_in_program(other->work);
  std::ranges::sort(places);
  // Every node that uses a freed tensor has the same cause: the free.
  if (kind == FindingKind::use_after_free && side.work.graph && place)
    places = {fmt::format("graph {} {:#x}", side.work.graph->graph, place->tensor.layout.address)};
  return fmt::format("{} {} {}", name_of(kind), places[0], places[1]);
}

void CheckResult::add_incomplete(const Work& first, const std::string& reason, std::uint64_t count) {
  auto known = std::ranges::find(incomplete, reason, &IncompleteLaunches::reason);
  if (known == incomplete.end()) known = incomplete.insert(known, {reason, first});
  known->launches += count;
}

void CheckResult::add_warning(std::string text) {
  if (std::ranges::count(warnings, text) == 0) warnings.push_back(std::move(text));
}

std::uint64_t CheckResult::decided() const { return std::ranges::count(findings, false, &Finding::is_undecided); }

ExitStatus CheckResult::exit_status(bool allow_skipped) const {
  if (damage) return ExitStatus::error;
  if (decided() != 0) return ExitStatus::finding;
  const bool is_whole = checked == launches && warnings.empty();
  return findings.empty() && checked != 0 && (is_whole || allow_skipped) ? ExitStatus::holds : ExitStatus::inconclusive;
}

}  // namespace reprise::results
