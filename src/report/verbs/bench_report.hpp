#pragma once

#include "base/json.hpp"
#include "results/bench_result.hpp"

namespace reprise::report {

struct BenchReport {
  const results::ReplayResult& result;
  std::optional<results::SpeedGate> gate;
  bool is_cold = false;
};

void print_bench(const BenchReport& bench);
// `more` has further members for the object.
void print_bench_json(const BenchReport& bench, const Json& more);

}  // namespace reprise::report
