#include "cli/rule_options.hpp"

#include <charconv>
#include <cmath>

#include "base/log.hpp"
#include "base/quantity.hpp"

namespace reprise::cli {
namespace {

std::optional<double> parse_amount(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::string_view digits = trimmed(text);
  double amount = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), amount);
  if (error != std::errc{} || end != digits.end() || !std::isfinite(amount) || amount < 0)
    fail("'{}' is not a tolerance; type a number of 0 or more, such as 0.001 or 1e-3", text);
  return amount;
}

// "bf16" or "2=bf16"
analysis::Rule parse_type(std::string_view text) {
  analysis::Rule rule;
  const std::size_t equals = text.find('=');
  if (equals != std::string_view::npos) rule.argument = parse_index(text.substr(0, equals));
  rule.dtype = numeric::parse_element_type(trimmed(text.substr(equals + 1)));
  return rule;
}

}  // namespace

void RuleOptions::add_file(CommandLine& line, const std::string& help) { line.option("--rules", "FILE", file_, help); }

void RuleOptions::add_types(CommandLine& line) {
  line.repeated("--dtype", "[N=]TYPE", types_,
                "The element type of argument N, or of all that are guessed:\nf32, bf16, i64 and so on", ',');
  add_file(line, "Types, tolerances and exceptions for single kernels, in JSON");
}

void RuleOptions::add_tolerances(CommandLine& line) {
  line.option("--rtol", "X", rtol_, "Accept |actual - expected| <= atol + rtol * |expected| (0)");
  line.option("--atol", "X", atol_, "See --rtol (0)");
  line.option("--ulp", "N", ulp_, "Also accept floats that are at most N representable values apart (0)");
}

std::vector<analysis::Rule> RuleOptions::read() const {
  std::vector<analysis::Rule> rules;
  for (const std::string& type : types_) rules.push_back(in_option("--dtype", parse_type, type));
  // A type for all arguments must not undo one for a single argument.
  std::stable_partition(rules.begin(), rules.end(), [](const analysis::Rule& rule) { return !rule.argument; });
  analysis::Rule tolerance{.rtol = in_option("--rtol", parse_amount, rtol_),
                           .atol = in_option("--atol", parse_amount, atol_)};
  if (!ulp_.empty()) tolerance.ulp = in_option("--ulp", parse_count, ulp_);
  if (tolerance.has_tolerance()) rules.push_back(tolerance);
  if (!file_.empty()) std::ranges::move(analysis::read_rules(file_), std::back_inserter(rules));
  return rules;
}

Json RuleOptions::report_unused(const analysis::Rules& rules,
                                const std::vector<const capture::Capture*>& captures) const {
  Json lines = Json::array();
  for (const analysis::Rule& rule : rules.unused(captures)) {
    if (rule.line != 0) {
      lines.push_back(rule.line);
      tell_user(fmt::format("{}, line {}: this rule matches no kernel{} that was recorded; correct it or delete it",
                            file_, rule.line,
                            rule.argument ? fmt::format(" with an argument {}", *rule.argument) : ""));
    } else if (rule.argument) {
      tell_user(fmt::format("--dtype: no kernel has an argument {}; they are numbered from 0", *rule.argument));
    }
  }
  return {{"unused_rules", lines}};
}

}  // namespace reprise::cli
