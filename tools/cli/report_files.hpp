#pragma once

#include "cli/command_line.hpp"
#include "report/ci/check_report.hpp"

namespace reprise::cli {

// --junit and --html.
class ReportFiles {
 public:
  ReportFiles(CommandLine& line, std::string verb, const Words& words);

  bool are_wanted() const { return !junit_.empty() || !html_.empty(); }
  // Parses the command line and runs the check, which ends by calling write(). Until it does, the files say that it did
  // not finish, so that an earlier run's report cannot pass for this one's. Only such a report is written over.
  int run(const std::function<Words()>& inputs, const std::function<int()>& check);
  void write(report::CheckReport check, ExitStatus status, bool is_final = true) const;

 private:
  CommandLine& line_;
  std::string verb_;
  const Words& words_;
  std::string junit_;
  std::string html_;
};

}  // namespace reprise::cli
