#pragma once

// Runs a program with the preload library, and sees its capture to the end.

#include "cli/record/program.hpp"
#include "options/record_options.hpp"
#include "reprise/verdict.hpp"

namespace reprise::cli {

struct Recording {
  int wait_status;
  ExitStatus status;  // of the recording itself
  fs::path folder;
};

struct LauncherOutput {
  bool summarises = true;
  bool prints_to_error = false;  // what the program writes to standard output
};

// The options have come from the environment, through which they reach the program too. Signals stay blocked
// afterwards.
Recording record_program(const options::RecordOptions& options, const Words& program, LauncherOutput output = {});

}  // namespace reprise::cli
