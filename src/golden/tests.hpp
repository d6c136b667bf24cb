#pragma once

// The launches of one test, against its golden.

#include "check/experiments.hpp"
#include "golden/outputs.hpp"

namespace reprise::golden {

// As the pytest plug-in describes it.
struct Test {
  std::uint64_t first = 0;  // of its launches
  std::uint64_t end = 0;
  std::string golden{};  // the file
  // The rules of the file come between the other two.
  std::vector<analysis::Rule> defaults{};
  std::string rules{};
  std::vector<analysis::Rule> own{};
  REPRISE_FIELDS(first, end, golden, defaults, rules, own)
};

struct Outcome {
  std::uint64_t launches = 0;
  describe::Lines failure{};
  std::uint64_t size = 0;      // of the golden that was written
  std::uint64_t untraced = 0;  // launches that could not be traced in full when it was made
  bool is_removed = false;
  REPRISE_FIELDS(launches, failure, size, untraced, is_removed)
};

// The accesses of each of those launches, if it can be traced. They are all in one context.
using Trace = std::function<std::map<std::uint64_t, checking::Observation>(const std::vector<std::uint64_t>& launches)>;

// It fails if a launch has no result that a golden could take.
Outcome survey_test(const capture::Process& process, const Test& test);
// By the values that its launches left.
Outcome compare_test(const capture::Process& process, const Test& test);
// Tracing takes seconds to start, so these two do it for all tests at once.
std::vector<Outcome> compare_stores(const capture::Process& process, const std::vector<Test>& tests,
                                    const Trace& trace);
// A test without launches loses its golden.
std::vector<Outcome> write_goldens(const capture::Process& process, const std::vector<Test>& tests, const Trace& trace);

}  // namespace reprise::golden
