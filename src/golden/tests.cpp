#include "golden/tests.hpp"

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/launch_details.hpp"

namespace reprise::golden {
namespace {

using Traced = std::map<std::uint64_t, checking::Observation>;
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

Traced trace_all(const capture::Process& process, const std::vector<Test>& tests, const Trace& trace) {
  LaunchesByContext launches;
  for (const Test& test : tests)
    each_launch_of(process, test, [&](const analysis::LaunchBuffers& buffers) {
      launches[buffers.scene().launch().context].push_back(buffers.scene().launch().number);
    });
  Traced traced;
  for (const auto& [context, some] : launches) traced.merge(trace(some));
  // Then it is the tracer that does not work.
  if (traced.empty() && !launches.empty())
    fail("no launch could be traced; run again with REPRISE_LOG=debug to see why");
  return traced;
}

struct TraceOfLaunch {
  const checking::Accesses* accesses = nullptr;
  std::string why_incomplete{};
};

TraceOfLaunch trace_in(const Traced& traced, const analysis::LaunchBuffers& buffers) {
  const auto found = traced.find(buffers.scene().launch().number);
  if (found == traced.end()) return {nullptr, "its replay fails, or gives no trace"};
  return {&found->second.accesses, found->second.incomplete};
}

struct Survey {
  Outcome outcome{};
  std::vector<std::string> kernels{};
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

Outcome or_failure(const std::function<Outcome()>& work) try { return work(); } catch (const std::exception& error) {
  return {.failure = {error.what()}};
}

Outcome outcome_of(const capture::Process& process, const Test& test, const Golden& golden, const Traced* traced) {
  constexpr std::uint64_t kMostShown = 3;
  Outcome outcome;
  describe::Lines& failure = outcome.failure;
  std::uint64_t& index = outcome.launches;
  std::uint64_t failed = 0;
  each_launch_of(process, test, [&](const analysis::LaunchBuffers& buffers) {
    const GoldenLaunch& expected = golden.launches.at(index);
    const TraceOfLaunch trace = traced != nullptr ? trace_in(*traced, buffers) : TraceOfLaunch{};
    describe::Lines lines;
    try {
      lines = compare_outputs(expected, buffers, trace.accesses);
    } catch (const std::exception& error) {
      lines = {error.what()};
    }
    if (expected.is_traced && !trace.why_incomplete.empty())
      lines.push_back("unlike the golden's, its stores are not all known: " + trace.why_incomplete);
    outcome.untraced += !expected.is_traced;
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

Outcome write_golden_of(const capture::Process& process, const Test& test, const Traced& traced) {
  Outcome outcome = survey_of(process, test).outcome;
  if (!outcome.failure.empty()) return outcome;
  Golden golden;
  std::uint64_t room = kLargestGolden / 2;  // the rest is for saying which bytes they are
  each_launch_of(process, test, [&](const analysis::LaunchBuffers& buffers) {
    const TraceOfLaunch trace = trace_in(traced, buffers);
    golden.launches.push_back(golden_of(buffers, trace.accesses, room));
    golden.launches.back().is_traced = trace.why_incomplete.empty();
    outcome.untraced += !trace.why_incomplete.empty();
  });
  if (golden.launches.empty()) outcome.is_removed = fs::remove(test.golden);
  if (!golden.launches.empty()) outcome.size = write_golden(test.golden, golden);
  return outcome;
}

}  // namespace

Outcome survey_test(const capture::Process& process, const Test& test) { return survey_of(process, test).outcome; }

Outcome compare_test(const capture::Process& process, const Test& test) {
  auto [outcome, kernels] = survey_of(process, test);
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
  return outcome_of(process, test, golden, nullptr);
}

std::vector<Outcome> compare_stores(const capture::Process& process, const std::vector<Test>& tests,
                                    const Trace& trace) {
  const Traced traced = trace_all(process, tests, trace);
  std::vector<Outcome> outcomes;
  outcomes.reserve(tests.size());
  for (const Test& test : tests)
    outcomes.push_back(or_failure([&] { return outcome_of(process, test, read_golden(test.golden), &traced); }));
  return outcomes;
}

std::vector<Outcome> write_goldens(const capture::Process& process, const std::vector<Test>& tests,
                                   const Trace& trace) {
  const Traced traced = trace_all(process, tests, trace);
  std::vector<Outcome> outcomes;
  outcomes.reserve(tests.size());
  for (const Test& test : tests) outcomes.push_back(or_failure([&] { return write_golden_of(process, test, traced); }));
  return outcomes;
}

}  // namespace reprise::golden
