#pragma once

#include "base/json.hpp"
#include "diff/bench_result.hpp"

namespace reprise::report {

struct BenchReport {
  const diff::ReplayResult& result;
  std::optional<diff::SpeedGate> gate;
  bool is_cold = false;
};

void print_bench(const BenchReport& bench);
// `more` has further members for the object.
void print_bench_json(const BenchReport& bench, const Json& more);

}  // namespace reprise::report
