#pragma once

// The man page and the shells' completions, from what each verb gives its --help.

#include <span>

#include "cli/command_line.hpp"

namespace reprise::cli {

struct Verb {
  std::string_view name;
  int (*run)(const Words&);
  std::string_view job;
};
std::span<const Verb> verbs();

inline constexpr std::string_view kPurpose = "Record and replay CUDA kernel launches";
inline constexpr std::string_view kOverview = R"(Examples:
  reprise record -o good.reprise -- python train.py
  reprise replay good.reprise
  reprise diff good.reprise bad.reprise

Exit status: 0 everything compared holds, 1 a finding, 2 an error, 3 inconclusive.
Replaying a capture runs the code in it, and sharing one shares the program's GPU memory.)";

}  // namespace reprise::cli
