#include "analysis/rules.hpp"

#include <algorithm>

#include "capture/read/capture.hpp"

namespace reprise::analysis {

Rules::Rules(std::vector<Rule> rules) : rules_{std::move(rules)} {
  for (const Rule& rule : rules_) patterns_.emplace_back(rule.kernel);
}

const std::vector<std::size_t>& Rules::matching(const std::string& symbol) const {
  const auto [entry, is_new] = by_symbol_.try_emplace(symbol);
  for (std::size_t index = 0; is_new && index < rules_.size(); ++index)
    if (patterns_[index].matches(symbol)) entry->second.push_back(index);
  return entry->second;
}

Policy Rules::policy(const std::string& symbol, std::optional<std::uint32_t> argument) const {
  Policy policy;
  for (const std::size_t index : matching(symbol)) {
    const Rule& rule = rules_[index];
    if (rule.argument && rule.argument != argument) continue;
    if (rule.has_tolerance()) policy.tolerance = {rule.rtol.value_or(0), rule.atol.value_or(0), rule.ulp.value_or(0)};
    if (rule.dtype)
      std::tie(policy.dtype, policy.is_dtype_for_all) = std::pair{rule.dtype, rule.kernel.empty() && !rule.argument};
    policy.ignore = rule.ignore.value_or(policy.ignore);
    policy.nondeterministic = rule.nondeterministic.value_or(policy.nondeterministic);
  }
  return policy;
}

bool Rules::ignores(const std::string& symbol) const {
  const auto leaves_ignored = [&](std::size_t index) { return policy(symbol, rules_[index].argument).ignore; };
  return !rules_.empty() && policy(symbol, std::nullopt).ignore &&
         std::ranges::all_of(matching(symbol), leaves_ignored);
}

bool Rules::allows(const std::string& symbol, FindingKind kind) const {
  return ignores(symbol) || (kind == FindingKind::nondeterministic && policy(symbol, std::nullopt).nondeterministic) ||
         std::ranges::any_of(matching(symbol), [&](std::size_t index) { return rules_[index].allow == kind; });
}

bool Rules::ignores_anything() const {
  return std::ranges::any_of(rules_, [](const Rule& rule) { return rule.ignore == true; });
}

bool Rules::has_tolerance() const { return std::ranges::any_of(rules_, &Rule::has_tolerance); }

std::vector<Rule> Rules::unused(const std::vector<const capture::Capture*>& captures) const {
  std::vector<bool> is_used(rules_.size());
  for (const capture::Capture* capture : captures)
    for (const capture::Process& process : capture->processes())
      for (const auto& [id, kernel] : process.kernels())
        for (const std::size_t index : matching(kernel.symbol))
          if (!rules_[index].argument || *rules_[index].argument < kernel.parameters.size()) is_used[index] = true;
  for (const std::size_t index : matching(std::string{kCopiesInRules}))
    if (rules_[index].allow) is_used[index] = true;
  std::vector<Rule> unused;
  for (std::size_t index = 0; index < rules_.size(); ++index)
    if (!is_used[index]) unused.push_back(rules_[index]);
  return unused;
}

Rule rule_for(const std::string& symbol, std::optional<std::uint32_t> argument) {
  return {0, pattern_for(symbol), argument};
}

}  // namespace reprise::analysis
