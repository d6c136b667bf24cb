#include "golden/tests.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/launch_details.hpp"

namespace reprise::golden {
namespace {

using Traced = std::map<std::uint64_t, checking::Accesses>;
using LaunchesByContext = std::map<std::uint32_t, std::vector<std::uint64_t>>;

constexpr std::string_view kRemedy = "if that is right, accept it with --reprise-update";

analysis::Rules rules_of_test(const Test& test) {
  std::vector<analysis::Rule> rules = test.defaults;
  if (!test.rules.empty()) std::ranges::move(analysis::read_rules(test.rules), std::back_inserter(rules));
  rules.insert(rules.end(), test.own.begin(), test.own.end());
  return analysis::Rules{std::move(rules)};
}

void each_launch_of(const capture::Process& process, const Test& test,
                    const std::function<void(const analysis::LaunchBuffers&)>& visit) {
  if (test.first == test.end) return;
  const analysis::Rules rules = rules_of_test(test);
  for (capture::Cursor cursor{process, test.first}; cursor.next() && cursor.launch().number < test.end;)
    if (cursor.launch().number >= test.first && !rules.ignores(cursor.kernel().symbol)) visit({cursor, rules});
}

std::string heading_of(const analysis::LaunchBuffers& buffers, std::uint64_t index) {
  const auto line = buffers.scene().labels().line(buffers.scene().launch().site);
  return fmt::format("{} (launch {} of the test{})", printable(short_name(buffers.symbol())), index + 1,
                     line ? fmt::format(", at {}:{}", printable(line->file), line->line) : "");
}

std::string why_no_result(const analysis::LaunchBuffers& buffers) {
  const std::string problem = describe::launch_problem(buffers.scene().launch());
  return problem.empty() && !(buffers.has_bytes() && buffers.scene().launch().after) ? "its memory was not recorded"
                                                                                     : problem;
}

Traced trace_all(const LaunchesByContext& launches, const Trace& trace) {
  Traced traced;
  for (const auto& [context, some] : launches)
    if (!some.empty()) traced.merge(trace(some));
  return traced;
}

const checking::Accesses* accesses_in(const Traced& traced, const analysis::LaunchBuffers& buffers) {
  const auto found = traced.find(buffers.scene().launch().number);
  return found != traced.end() ? &found->second : nullptr;
}

struct Survey {
  Outcome outcome{};
  std::vector<std::string> kernels{};
  LaunchesByContext launches{};
};

Survey survey_of(const capture::Process& process, const Test& test) {
  Survey survey;
  if (process.write_failed() || process.log_is_cut_short())
    survey.outcome.failure = {"the recording could not be written; name a folder with more room in TMPDIR"};
  if (process.damage()) survey.outcome.failure = {*process.damage()};
  each_launch_of(process, test, [&](const analysis::LaunchBuffers& buffers) {
    if (const std::string why = why_no_result(buffers); !why.empty() && survey.outcome.failure.empty())
      survey.outcome.failure = {
          fmt::format("{} has no result to compare: {}", heading_of(buffers, survey.outcome.launches), why)};
    survey.kernels.push_back(template_name(stable_symbol(buffers.symbol())));
    survey.launches[buffers.scene().launch().context].push_back(buffers.scene().launch().number);
    ++survey.outcome.launches;
  });
  return survey;
}

std::optional<std::string> how_launches_differ(const Golden& golden, const std::vector<std::string>& kernels) {
  const auto [then, now] = std::ranges::mismatch(golden.launches, kernels, {}, &GoldenLaunch::kernel);
  if (then == golden.launches.end() && now == kernels.end()) return std::nullopt;
  return fmt::format(
      "the test launches other kernels than its golden has: launch {} was {}, and is {} now ({} then, {} now)",
      now - kernels.begin() + 1, then != golden.launches.end() ? printable(then->kernel) : "not there",
      now != kernels.end() ? printable(*now) : "missing", counted(golden.launches.size(), "launch"), kernels.size());
}

Outcome outcome_of(const capture::Process& process, const Test& test, const Golden& golden, const Traced& traced) {
  constexpr std::uint64_t kMostShown = 3;
  Outcome outcome;
  describe::Lines& failure = outcome.failure;
  std::uint64_t& index = outcome.launches;
  std::uint64_t failed = 0;
  each_launch_of(process, test, [&](const analysis::LaunchBuffers& buffers) {
    const checking::Accesses* accesses = accesses_in(traced, buffers);
    const auto [lines, needs_trace] = compare_outputs(golden.launches.at(index), buffers, accesses);
    if (needs_trace && accesses == nullptr) outcome.to_trace.push_back(buffers.scene().launch().number);
    if (!lines.empty() && ++failed <= kMostShown) {
      failure.push_back(heading_of(buffers, index) + " differs from its golden");
      for (const std::string& line : lines) failure.push_back("  " + line);
    }
    ++index;
  });
  if (failed > kMostShown) failure.push_back("and " + counted(failed - kMostShown, "more launch"));
  if (failed != 0) failure.emplace_back(kRemedy);
  return outcome;
}

bool has_unnamed_outputs(const GoldenLaunch& launch) {
  return std::ranges::any_of(launch.outputs, [](const Output& output) { return !output.argument; });
}

}  // namespace

Outcome survey_test(const capture::Process& process, const Test& test) { return survey_of(process, test).outcome; }

Outcome compare_test(const capture::Process& process, const Test& test, const Trace& trace) {
  auto [outcome, kernels, launches] = survey_of(process, test);
  if (!outcome.failure.empty()) return outcome;
  if (!fs::exists(test.golden)) {
    if (!kernels.empty())
      outcome.failure = {fmt::format("the test has no golden for its {}; write {} with --reprise-update",
                                     counted(kernels.size(), "launch"), printable(test.golden))};
    return outcome;
  }
  const Golden golden = read_golden(test.golden);
  if (const auto difference = how_launches_differ(golden, kernels))
    return {outcome.launches, {*difference, std::string{kRemedy}}};
  outcome = outcome_of(process, test, golden, {});
  // Such an output shows only if it changed, and it may have held these very values before.
  if (!outcome.failure.empty() && std::ranges::any_of(golden.launches, has_unnamed_outputs))
    outcome = outcome_of(process, test, golden, trace_all(launches, trace));
  return outcome;
}

std::vector<Outcome> find_dropped_stores(const capture::Process& process, const std::vector<Test>& tests,
                                         const Trace& trace) {
  LaunchesByContext launches;
  for (const Test& test : tests)
    for (const auto& [context, all] : survey_of(process, test).launches)
      std::ranges::set_intersection(all, test.to_trace, std::back_inserter(launches[context]));
  const Traced traced = trace_all(launches, trace);
  std::vector<Outcome> outcomes;
  outcomes.reserve(tests.size());
  for (const Test& test : tests) outcomes.push_back(outcome_of(process, test, read_golden(test.golden), traced));
  return outcomes;
}

std::vector<Outcome> write_goldens(const capture::Process& process, const std::vector<Test>& tests,
                                   const Trace& trace) {
  std::vector<Outcome> outcomes;
  LaunchesByContext launches;
  for (const Test& test : tests) {
    const Survey survey = survey_of(process, test);
    outcomes.push_back(survey.outcome);
    for (const auto& [context, some] : survey.launches)
      launches[context].insert(launches[context].end(), some.begin(), some.end());
  }
  const Traced traced = trace_all(launches, trace);
  // Then it is the tracer that does not work, and no golden could be trusted.
  if (traced.empty() && !launches.empty())
    fail("no launch could be traced, so no golden was written; run again with REPRISE_LOG=debug to see why");
  for (std::size_t i = 0; i < tests.size(); ++i) {
    Outcome& outcome = outcomes[i];
    if (!outcome.failure.empty()) continue;
    try {
      Golden golden;
      std::uint64_t room = kLargestGolden / 2;  // the rest is for saying which bytes they are
      each_launch_of(process, tests[i], [&](const analysis::LaunchBuffers& buffers) {
        golden.launches.push_back(golden_of(buffers, accesses_in(traced, buffers), room));
        outcome.untraced += accesses_in(traced, buffers) == nullptr;
      });
      if (golden.launches.empty()) outcome.is_removed = fs::remove(tests[i].golden);
      if (!golden.launches.empty()) outcome.size = write_golden(tests[i].golden, golden);
    } catch (const std::exception& error) {
      outcome.failure = {error.what()};
    }
  }
  return outcomes;
}

}  // namespace reprise::golden
