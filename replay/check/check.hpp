#pragma once

// Tracing, as the commands see it. Each of these throws an Error when nothing can be replayed, as without a GPU.

#include "replay/supervisor/supervisor.hpp"

namespace reprise::replay {

struct CheckOptions {
  ReplayOptions replay;
  bool timeout_is_hang = false;  // even for a launch that ends later
  fs::path accesses_file{};
};
results::CheckResult check_capture(const capture::Capture& capture, const CheckOptions& options,
                                   const Progress& progress);

results::Chain trace_back(const capture::Process& process, const ElementQuery& query, const ReplayOptions& options,
                          const Progress& progress);

// In the order of the questions, which are about launches of one context. Those that found no answer have none.
std::vector<std::optional<Answer>> ask(const capture::Process& process, std::vector<Question> questions,
                                       const ReplayOptions& options, const Progress& progress = {});

// These serve commands that work without them too. They give nothing if there is no GPU or no Sanitizer API, or the
// accesses are not all known.
std::optional<results::Finding> locate_failure(const capture::Process& process, std::uint64_t launch, bool is_hang,
                                               const ReplayOptions& options);
// Adds the thread and the line to the first few faults and hangs.
void locate_failures(const capture::Capture& capture, const ReplayOptions& options, results::ReplayResult& result);
// It takes longer than exact_accesses, and also finds stores that a trace does not show, such as TMA's.
std::map<std::uint64_t, checking::Observation> observe_launches(const capture::Process& process,
                                                                const std::vector<std::uint64_t>& launches,
                                                                const ReplayOptions& options);
std::map<std::uint64_t, checking::Accesses> exact_accesses(const capture::Process& process,
                                                           const std::vector<std::uint64_t>& launches,
                                                           const ReplayOptions& options);

}  // namespace reprise::replay
