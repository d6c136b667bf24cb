#pragma once

#include "analysis/rules.hpp"
#include "base/json.hpp"
#include "cli/command_line.hpp"

namespace reprise::cli {

// The options that say what buffers hold, and how they may differ.
class RuleOptions {
 public:
  explicit RuleOptions(std::string file = {}) : file_{std::move(file)} {}

  void add_file(CommandLine& line, const std::string& help);
  void add_types(CommandLine& line);
  void add_tolerances(CommandLine& line);

  const std::string& file() const { return file_; }
  // Those of the command line come first, so that the file's rules for single kernels win.
  std::vector<analysis::Rule> read() const;
  // Tells the user of each rule that applies to nothing, and gives the member "unused_rules".
  Json report_unused(const analysis::Rules& rules, const std::vector<const capture::Capture*>& captures) const;

 private:
  std::string rtol_;
  std::string atol_;
  std::string ulp_;
  Words types_;
  std::string file_;
};

}  // namespace reprise::cli
