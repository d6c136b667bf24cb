#include "check/findings.hpp"

namespace reprise::checking {

std::string name_for_rules(const results::Work& work) {
  return work.is_call ? std::string{analysis::kCopiesInRules} : work.symbol;
}

bool Findings::is_excused(const Finding& finding) const {
  return rules_.allows(name_for_rules(finding.side.work), finding.kind) ||
         (finding.kind == FindingKind::race && finding.other &&
          rules_.allows(name_for_rules(finding.other->work), finding.kind));
}

bool Findings::count_if_known(const Finding& finding) {
  const auto known = causes_.find(finding.cause());
  if (known == causes_.end()) return false;
  Finding& first = result_.findings[known->second.first];
  if (first.is_undecided || !first.untried.empty()) return false;
  first.occurrences += finding.occurrences;
  first.also_in.add(finding.occurs_in());
  return true;
}

// One occurrence may be harmless and a later one not, so several of those that are yet to be tried are kept.
void Findings::add(Finding finding) {
  constexpr std::uint32_t kMostUntried = 64;
  if (is_excused(finding)) return void(++result_.excused);
  if (count_if_known(finding)) return;
  if (!caveat_.empty()) finding.details.push_back(caveat_);
  const auto [entry, is_new] = causes_.try_emplace(finding.cause(), Cause{result_.findings.size()});
  Cause& cause = entry->second;
  if (is_new || (!finding.untried.empty() && ++cause.untried < kMostUntried))
    return result_.findings.push_back(std::move(finding));
  Finding& first = result_.findings[cause.first];
  const std::uint64_t occurrences = first.occurrences + finding.occurrences;
  if (!finding.is_undecided && finding.untried.empty()) std::swap(first, finding);
  first.also_in.add(finding.occurs_in());
  first.occurrences = occurrences;
}

}  // namespace reprise::checking
