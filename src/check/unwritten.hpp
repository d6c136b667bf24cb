#pragma once

#include "check/experiments.hpp"
#include "check/ownership.hpp"
#include "check/suspect_bytes.hpp"

namespace reprise::checking {

// Follows the bytes that nothing has written since they were allocated, and the results that depend on them. Those are
// a finding once they reach the host, or make a launch fail.
class Unwritten {
 public:
  Unwritten(const capture::LaunchMemory& scene, const Ownership& ownership, Findings& findings,
            results::CheckResult& result)
      : scene_{scene}, ownership_{ownership}, findings_{findings}, result_{result} {}

  void allocate(const ByteSet& bytes);
  void overwrite(const ByteSet& bytes);
  void add_copy(const Work& work, const capture::Call& copy, const Accesses& accesses);
  // Without experiments, its result is taken not to depend on them.
  void add_launch(const Work& work, const Accesses& accesses, Experiments* experiments);
  // If the check has not got to the end of the run, what is left may still have mattered.
  void finish(bool is_at_end);

  SuspectBytes& results() { return results_; }

 private:
  Finding read_by(const Work& work, const ByteSet& bytes) const;
  void add_read(const Work& work, const ByteSet& bytes, const Experiments::Influence& influence,
                Experiments& experiments);
  // Adds what a launch has made of them.
  void spread(SuspectBytes::Entry& entry, const Work& work, const Experiments::Influence& influence);
  void note_return(std::uint64_t source, std::uint64_t size);
  void conclude(SuspectBytes::Entry& entry, const Work& work, std::string how);

  const capture::LaunchMemory& scene_;
  const Ownership& ownership_;
  Findings& findings_;
  results::CheckResult& result_;
  ByteSet bytes_;
  SuspectBytes results_;
  SuspectBytes on_host_;                     // tensors' unwritten elements, at the places that they were copied to
  std::map<std::string, Finding> returned_;  // from there, by cause
};

}  // namespace reprise::checking
