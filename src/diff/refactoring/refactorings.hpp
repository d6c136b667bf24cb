#pragma once

// Where two runs launch different kernels, no launch can be compared with another. What can is the tensors that leave
// that region, or the call of the module around it.

#include "diff/refactoring/block_comparison.hpp"
#include "diff/refactoring/outputs.hpp"

namespace reprise::diff {

struct RegionResult {
  Region region{};          // if it fails, the part of it that does so first
  bool is_decided = false;  // else some of what leaves it has no counterpart
  bool has_other_layouts = false;
  std::vector<std::array<std::uint64_t, 2>> compared{};  // blocks
  std::vector<Difference> differences{};                 // the worst first
  std::array<std::uint32_t, 2> writers{kNone, kNone};    // the last launches that had the tensor of the first of those

  bool passes() const { return is_decided && worst_standing(differences) <= Standing::close; }
  bool fails() const { return worst_standing(differences) == Standing::beyond; }
};

class Refactorings {
 public:
  Refactorings(const Timelines& runs, const Alignment& alignment, const Rules& rules);

  const Regions& regions() const { return regions_; }
  // Of the region itself, or of its module's call if only that passes or is decided.
  const RegionResult& result_for(const Region& changed);
  // Of a call that has both this work of the first run and a changed region of its own. One that passes comes first.
  const RegionResult* call_around(std::uint32_t work);

 private:
  RegionResult compare(const Region& region, Extra extra);
  void narrow(RegionResult& result);
  const RegionResult& result_of(const Region& region);
  // The innermost that is decided, or else the region's own. Null if there is no module.
  const RegionResult* result_of_call(const Region& changed);

  Timelines runs_;
  Regions regions_;
  BlockComparison comparison_;
  std::map<Region, RegionResult> results_;
  std::vector<const RegionResult*> calls_;  // around each work of the first run
};

}  // namespace reprise::diff
