#include "replay/check/trace_rig.hpp"

namespace reprise::replay {

std::string open_sanitizer(const TraceJob& job, std::optional<Sanitizer>& sanitizer) {
  const std::string_view path = text_of(job.sanitizer);
  if (path.empty())
    return fmt::format("its reads need NVIDIA's Sanitizer API, which was not found; {}", kSanitizerRemedy);
  try {
    sanitizer.emplace(path);
    return {};
  } catch (const Error& error) {
    return fmt::format("its reads need NVIDIA's Sanitizer API, and {} does not work here ({}); {}", path, error.what(),
                       kSanitizerRemedy);
  }
}

TraceRig::TraceRig(ReplayContext& context, const AddressSpace& space, capture::Cursor& walked, const Job& job,
                   Sanitizer* sanitizer, const std::string& no_sanitizer, std::function<void(const Message&)> listener)
    : gpu{context.gpu},
      cursor{walked},
      player{context, job.trace.value().timeout_ms
                          ? std::optional{std::chrono::milliseconds{job.trace.value().timeout_ms.value()}}
                          : std::nullopt},
      memory{gpu, space, walked.process()},
      marks{memory},
      tracer{context, player, memory, marks, sanitizer, no_sanitizer},
      experimenter{context, player, memory, marks, tracer, job.trace.value().fatal},
      walk{context, walked, player, experimenter, job},
      tell{std::move(listener)} {
  tracer.set_slowdown(kTraceSlowdown);
}

void TraceRig::run_unobserved() {
  player.run({});
  experimenter.touch_all();
}

void TraceRig::send(Traced traced) const { tell({.kind = Message::Kind::traced, .traced = std::move(traced)}); }

void TraceRig::report_progress() const {
  constexpr std::uint64_t kLaunchesInMessage = 64;
  if (const std::uint64_t number = cursor.launch().number; number % kLaunchesInMessage == 0)
    tell({.kind = Message::Kind::progress, .reached = number});
}

void run_trace_job(TraceRig& rig, const Job& job, const capture::Selection& selection, const analysis::Rules& rules) {
  const TraceJob& trace = job.trace.value();
  try {
    if (trace.query) return trace_element(rig, *trace.query, rules);
    trace.questions.empty() ? run_check(rig, job, selection, rules) : answer_questions(rig, trace);
  } catch (const Experimenter::Fatal& fatal) {
    rig.send({.fatal = fatal.experiment});
  }
}

}  // namespace reprise::replay
