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

std::vector<std::string> LaunchSet::ranges() const {
  std::vector<std::string> texts;
  numbers_.each_range([&](std::uint64_t start, std::uint64_t count) {
    const std::uint64_t first = start % (std::uint64_t{1} << kNumberBits);
    texts.push_back(
        fmt::format("{}:{}{}", start >> kNumberBits, first, count > 1 ? fmt::format("-{}", first + count - 1) : ""));
  });
  return texts;
}

LaunchSet Finding::occurs_in() const {
  LaunchSet all = also_in;
  all.add(side.work);
  return all;
}

void CheckResult::add_incomplete(const Work& launch, const std::string& reason) {
  IncompleteLaunches one{reason, launch, 1};
  one.which.add(launch);
  add_incomplete(one);
}

void CheckResult::add_incomplete(const IncompleteLaunches& some) {
  const auto known = std::ranges::find(incomplete, some.reason, &IncompleteLaunches::reason);
  if (known == incomplete.end()) return incomplete.push_back(some);
  known->launches += some.launches;
  known->which.add(some.which);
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
