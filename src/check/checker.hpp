#pragma once

#include "check/bounds.hpp"
#include "check/races.hpp"
#include "check/unwritten.hpp"

namespace reprise::checking {

// Judges a process's work by the bytes that it touched. It is given the log record by record, once the scene has
// followed each. The threads and the source lines of its findings are left to be found.
class Checker {
 public:
  // What the log is enough for.
  struct Coverage {
    bool has_all_writes = true;  // since the process began
    bool has_all_calls = true;   // between its launches
  };

  Checker(std::uint32_t process, const capture::LaunchMemory& scene, const analysis::Rules& rules, Coverage coverage,
          results::CheckResult& result);

  void follow(const capture::Record& record);
  // One of these comes after each launch's record.
  void add_launch(const Observation& seen, Experiments& experiments);
  void add_unknown_launch();
  void finish(bool is_at_end);

  const Ownership& ownership() const { return ownership_; }
  Findings& findings() { return findings_; }
  // Whether those bytes may differ from the recording for a reason that the check has seen.
  bool explains_drift(const ByteSet& bytes) const { return drifting_.overlaps(bytes); }
  // Whether later work may yet show a mistake in work before that launch.
  bool has_open_questions(std::uint64_t launch);

 private:
  void add_call(const capture::Call& call);
  void add_copy(const capture::Call& copy);
  void add_changed_source(const capture::Call& copy, std::uint64_t address);
  ByteSet check_bounds(const Work& work, const Observation& seen, Experiments& experiments);
  void check_order(const Work& work, const Accesses& accesses, Overlap overlap, Experiments* experiments);
  void check_overlap(const Work& work, const Accesses& accesses, const RaceFinder::Earlier& before,
                     Experiments& experiments);
  Finding race_between(Work later, const Work& earlier, const ByteSet& bytes, bool later_writes,
                       bool earlier_writes) const;
  void use_suspects(const Work& work, const Accesses& accesses);
  void note_escape(const Work& work, std::optional<std::uint32_t> thread, const Accesses& accesses);
  void note_variation(const Work& work, const Observation& seen);
  void follow_drift(const Accesses& accesses, bool varies);

  std::uint32_t process_;
  const capture::LaunchMemory& scene_;
  Coverage coverage_;
  results::CheckResult& result_;
  Findings findings_;
  Ownership ownership_{scene_};
  RaceFinder races_;
  Unwritten unwritten_{scene_, ownership_, findings_, result_};
  SuspectBytes suspects_;                           // of nondeterministic launches, and of those that escaped a capture
  std::map<std::string, Finding> escaped_readers_;  // by cause; a result that goes stale says more, so these wait
  ByteSet drifting_;

  std::map<std::optional<std::uint32_t>, int> captures_;                               // that each thread has open
  std::map<std::uint32_t, std::uint64_t> first_launches_;                              // of each graph
  std::map<std::optional<std::uint32_t>, std::optional<capture::Call>> last_uploads_;  // by thread
  std::map<std::uint64_t, Work> ordered_allocations_;  // by address, until their records come
  std::vector<std::uint64_t> changed_sources_;         // of the next graph's copies
};

}  // namespace reprise::checking
