#pragma once

// What the user accepts: tolerances, types, kernels to ignore, and nondeterminism.

#include <unordered_map>

#include "analysis/finding_kind.hpp"
#include "base/file.hpp"
#include "image/kernel_name.hpp"
#include "numeric/value_difference.hpp"

namespace reprise::capture {
class Capture;
}

namespace reprise::analysis {

// What a rule calls copies and memsets, as if they were a kernel.
inline constexpr std::string_view kCopiesInRules = "memcpy";

struct Rule {
  std::uint32_t line = 0;  // in the rules file; 0 for the command line
  std::string kernel{};
  std::optional<std::uint32_t> argument{};
  std::optional<double> rtol{};
  std::optional<double> atol{};
  std::optional<std::uint64_t> ulp{};
  std::optional<numeric::ElementType> dtype{};
  std::optional<bool> ignore{};
  std::optional<bool> nondeterministic{};
  std::optional<FindingKind> allow{};
  REPRISE_FIELDS(line, kernel, argument, rtol, atol, ulp, dtype, ignore, nondeterministic, allow)

  bool has_tolerance() const { return rtol || atol || ulp; }
};

// What the rules come to for one buffer.
struct Policy {
  std::optional<numeric::Tolerance> tolerance;
  std::optional<numeric::ElementType> dtype;
  bool is_dtype_for_all = false;  // then it yields to a signature
  bool ignore = false;
  bool nondeterministic = false;
};

// Where several rules apply, the later one wins. A tolerance is replaced as a whole.
class Rules {
 public:
  explicit Rules(std::vector<Rule> rules = {});

  const std::vector<Rule>& list() const { return rules_; }
  Policy policy(const std::string& symbol, std::optional<std::uint32_t> argument) const;
  // Whether nothing of the kernel is to be compared.
  bool ignores(const std::string& symbol) const;
  // Whether `check` is to pass over such a finding in it.
  bool allows(const std::string& symbol, FindingKind kind) const;
  bool ignores_anything() const;
  bool has_tolerance() const;

  // Those that apply to no kernel that these captures have seen.
  std::vector<Rule> unused(const std::vector<const capture::Capture*>& captures) const;

 private:
  const std::vector<std::size_t>& matching(const std::string& symbol) const;

  std::vector<Rule> rules_;
  std::vector<KernelPattern> patterns_;
  mutable std::unordered_map<std::string, std::vector<std::size_t>> by_symbol_;
};

// Throws an Error that names the file, the line and the remedy.
std::vector<Rule> read_rules(const fs::path& file);
// The rule as one line of such a file.
std::string rule_text(const Rule& rule);
// One that applies to this kernel alone, and says nothing yet.
Rule rule_for(const std::string& symbol, std::optional<std::uint32_t> argument);

}  // namespace reprise::analysis
