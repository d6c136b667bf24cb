#pragma once

#include "capture/read/selection.hpp"
#include "replay/check/walk.hpp"

namespace reprise::replay {

// Returns why it could not, or nothing. The process has no context yet.
std::string open_sanitizer(const TraceJob& job, std::optional<Sanitizer>& sanitizer);

// All that a worker needs for a trace job.
struct TraceRig {
  TraceRig(ReplayContext& context, const AddressSpace& space, capture::Cursor& walked, const Job& job,
           Sanitizer* sanitizer, const std::string& no_sanitizer, std::function<void(const Message&)> listener);

  // The cursor's launch, as it is. Its writes are not learnt.
  void run_unobserved();
  void send(Traced traced) const;
  void report_progress() const;

  const Gpu& gpu;
  const capture::Cursor& cursor;
  LogPlayer player;
  TraceMemory memory;
  AccessMarks marks;
  Tracer tracer;
  Experimenter experimenter;
  Walk walk;
  std::function<void(const Message&)> tell;
};

void run_trace_job(TraceRig& rig, const Job& job, const capture::Selection& selection, const analysis::Rules& rules);

// The three kinds. Each may throw Experimenter::Fatal.
void run_check(TraceRig& rig, const Job& job, const capture::Selection& selection, const analysis::Rules& rules);
void answer_questions(TraceRig& rig, const TraceJob& job);
void trace_element(TraceRig& rig, const ElementQuery& query, const analysis::Rules& rules);

// Patches slow a kernel down by up to this much.
inline constexpr int kTraceSlowdown = 200;

}  // namespace reprise::replay
