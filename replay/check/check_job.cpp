// In a worker: observes every launch of a process, and has the Checker judge it.

#include <fstream>

#include "base/json.hpp"
#include "base/quantity.hpp"
#include "check/checker.hpp"
#include "replay/check/trace_rig.hpp"

namespace reprise::replay {
namespace {

class CheckJob {
 public:
  CheckJob(TraceRig& rig, const Job& job, const capture::Selection& selection, const analysis::Rules& rules)
      : rig_{rig},
        process_{rig.cursor.process()},
        job_{job},
        trace_{job.trace.value()},
        selection_{selection},
        checker_{process_.number(), rig.cursor, rules, coverage(), result_} {
    if (!trace_.accesses_file.empty()) accesses_.open(std::string{text_of(trace_.accesses_file)}, std::ios::app);
  }

  results::CheckResult run() {
    const Walk::End end =
        rig_.walk.run({std::bind_front(&CheckJob::follow, this), [](auto...) { return true; },
                       std::bind_front(&CheckJob::visit, this), std::bind_front(&CheckJob::is_excused, this)});
    if (end.failure) conclude(*end.failure);
    checker_.finish(end.is_at_end || end.failure);
    // A race that struck in the program does not in a replay, so a finding is reason enough for a drift.
    if (result_.decided() + result_.excused == 0)
      for (const std::string& doubt : end.doubts) result_.add_warning(doubt);
    if (!end.failure) look_for_missed_writes();
    if (accesses_.is_open() && !accesses_.flush())
      fail("cannot write {}: {}", text_of(trace_.accesses_file), system_error());
    return std::move(result_);
  }

 private:
  checking::Checker::Coverage coverage() {
    const capture::ProcessInfo& info = process_.info();
    const bool is_forward = info.state == capture::StateLevel::checkpoint;
    const bool has_calls = (is_forward || info.on.empty()) && !info.extracted && info.imported.empty();
    const bool has_writes =
        has_calls && !process_.index().begins_late && process_.index().recorded == process_.index().seen;
    if (!has_writes)
      result_.add_warning(fmt::format("uninitialised reads and {}, since the capture has only a part of the run",
                                      has_calls ? "races with the rest" : "races"));
    return {has_writes, has_calls};
  }

  void follow(const capture::Record& record) {
    checker_.follow(record);
    const capture::MemoryState& memory = rig_.cursor.memory();
    if (const auto* copy = std::get_if<capture::Call>(&record);
        copy != nullptr && copy->source && copy->name.find("Async") != std::string::npos) {
      const capture::Allocation* source = memory.holding(*copy->source);
      const bool is_compared = process_.info().state == capture::StateLevel::checkpoint && process_.info().on.empty();
      if (!is_compared && source != nullptr && is_host_writable(source->kind))
        result_.add_warning(
            "races with the host, which need a capture of 'reprise check' or of --state checkpoint without --on");
    }
    if (const auto* made = std::get_if<capture::Allocation>(&record); made != nullptr && made->physical)
      for (const auto& [id, other] : memory.entries())
        if (id != made->id && other.allocation.physical == made->physical && other.allocation.address != made->address)
          result_.add_warning("races and uninitialised reads through memory that is mapped at two addresses");
  }

  bool is_excused(const ByteSet& bytes) {
    if (!checker_.explains_drift(bytes)) return false;
    if (process_.info().state == capture::StateLevel::checkpoint && result_.findings.empty())
      checker_.findings().set_caveat(
          "by then, the replay's values had drifted from the program's, by rounding or by the order of atomics");
    return true;
  }

  void look_for_missed_writes() {
    if (result_.checked == result_.launches && result_.warnings.empty() && rig_.experimenter.has_missed_writes())
      result_.add_warning("writes that some launch made without the Sanitizer API reporting them");
  }

  void count(const std::string& incomplete) {
    const capture::Launch& launch = rig_.cursor.launch();
    const bool is_own = launch.context == job_.context || process_.info().state == capture::StateLevel::checkpoint;
    if (!is_own || !selection_.selects(process_, launch)) return;
    incomplete.empty() ? void(++result_.checked)
                       : result_.add_incomplete(checking::work_of(process_.number(), rig_.cursor), incomplete);
    ++result_.launches;
  }

  bool visit(const std::string& why_not) {
    rig_.report_progress();
    const std::uint64_t number = rig_.cursor.launch().number;
    if (why_not.empty()) {
      // One that never ends would take hours to reach its limit.
      constexpr int kWithoutEnd = 10;
      rig_.tracer.set_slowdown(rig_.walk.may_not_have_ended() ? kWithoutEnd : kTraceSlowdown);
      running_ = checking::work_of(process_.number(), rig_.cursor);
      const checking::Observation seen = rig_.experimenter.observe(checker_.ownership().given().bytes);
      if (accesses_.is_open() && selection_.selects(process_, rig_.cursor.launch()))
        accesses_ << json_text({{"process", process_.number()}, {"launch", number}, {"seen", encode(seen)}}) << '\n';
      checker_.add_launch(seen, rig_.experimenter);
      count(seen.incomplete);
    } else {
      checker_.add_unknown_launch();
      count(why_not);
    }
    return number < job_.last_launch || checker_.has_open_questions(job_.last_launch + 1);
  }

  void conclude(const Walk::Failure& failure) {
    const auto& [launch, fault] = failure.stuck;
    const results::Work work = running_.launch == launch.number
                                   ? running_
                                   : results::Work{process_.number(), launch.number, process_.kernel(launch).symbol};
    const std::string what =
        fault ? "it fails with " + error_name(rig_.gpu.device, *fault)
              : "it was still running after " + format_duration(std::chrono::milliseconds{trace_.timeout_ms.value()});
    const bool is_finding = failure.is_recorded || (!fault && trace_.timeout_is_hang);
    if (selection_.selects(process_, launch)) {
      ++result_.launches;
      is_finding
          ? void(++result_.checked)
          : result_.add_incomplete(
                work, what + (fault ? ", which the program's did not; it may use memory that is not recorded"
                                    : "; it may wait for the host or for another launch, or else raise --timeout"));
    }
    if (is_finding)
      checker_.findings().add(
          {fault ? results::FindingKind::fault : results::FindingKind::hang, {work}, {}, {}, {what}});
  }

  TraceRig& rig_;
  const capture::Process& process_;
  const Job& job_;
  const TraceJob& trace_;
  const capture::Selection& selection_;
  results::CheckResult result_;
  checking::Checker checker_;
  results::Work running_;
  std::ofstream accesses_;
};

}  // namespace

void run_check(TraceRig& rig, const Job& job, const capture::Selection& selection, const analysis::Rules& rules) {
  rig.send({.check = CheckJob{rig, job, selection, rules}.run()});
}

}  // namespace reprise::replay
