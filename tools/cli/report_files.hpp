#pragma once

#include "cli/command_line.hpp"
#include "report/gate.hpp"

namespace reprise::cli {

// --junit and --html.
class ReportFiles {
 public:
  ReportFiles(CommandLine& line, const std::string& verb, const Words& words);

  bool are_wanted() const { return !junit_.empty() || !html_.empty(); }
  // Runs the check, which ends by calling write(). Until it does, the files say that it did not finish, so that an
  // earlier run's report cannot pass for this one's. None of `inputs` is written over.
  int around(const Words& inputs, const std::function<int()>& check) const;
  void write(report::Gate gate, ExitStatus status) const;

 private:
  std::string verb_;
  std::string command_;
  std::string junit_;
  std::string html_;
};

}  // namespace reprise::cli
