#pragma once

#include "analysis/rules.hpp"
#include "results/check_result.hpp"

namespace reprise::checking {

using results::Finding;
using results::FindingKind;

// What a rule's "kernel" is matched against.
std::string name_for_rules(const results::Work& work);

// Puts findings into a result: each cause once, however often it recurs, and none that a rule excuses.
class Findings {
 public:
  Findings(results::CheckResult& result, const analysis::Rules& rules) : result_{result}, rules_{rules} {
    for (std::size_t index = 0; index < result.findings.size(); ++index)
      causes_.emplace(result.findings[index].cause(), Cause{index});
  }

  bool is_excused(const Finding& finding) const;
  bool has(const Finding& finding) const { return causes_.contains(finding.cause()); }
  // If its cause has been reported, it is counted, and needs no experiment.
  bool count_if_known(const Finding& finding);
  void add(Finding finding);
  // Those that follow say this too.
  void set_caveat(std::string caveat) { caveat_ = std::move(caveat); }

 private:
  struct Cause {
    std::size_t first;  // among the findings
    std::uint32_t untried = 0;
  };

  results::CheckResult& result_;
  const analysis::Rules& rules_;
  std::map<std::string, Cause> causes_;
  std::string caveat_;
};

}  // namespace reprise::checking
