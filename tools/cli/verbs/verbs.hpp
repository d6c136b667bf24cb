#pragma once

#include "base/file.hpp"
#include "capture/read/selection.hpp"
#include "cli/command_line.hpp"
#include "reprise/verdict.hpp"

namespace reprise::cli {

// Each takes the words after its name, and returns the exit status.
int record_verb(const Words& words);
int trigger_verb(const Words& words);
// For the pytest plug-in: the options are in the environment, and only the program speaks.
int record_tests(const Words& program);
void set_defaults_for_check();
int show_verb(const Words& words);
int replay_verb(const Words& words);
int check_verb(const Words& words);
int why_verb(const Words& words);
int diff_verb(const Words& words);
int extract_verb(const Words& words);
int export_verb(const Words& words);
int bench_verb(const Words& words);
int devices_verb(const Words& words);
int import_verb(const Words& words);
int manual_verb(const Words& words);

inline int status_code(ExitStatus status) { return static_cast<int>(status); }
inline fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

inline constexpr const char* kKernelHelp = "Only kernels whose demangled name matches";
inline constexpr const char* kModuleHelp = "Only launches in a PyTorch module whose path matches";
inline constexpr const char* kOperatorHelp = "Only launches by an operator whose name matches";
inline constexpr const char* kAtHelp = "Only launches from that line of Python";
inline constexpr const char* kJsonHelp = "Print one JSON object";
inline constexpr const char* kLaunchHelp = "17, a range such as 17-40, 2:17 for process 2, or failed";
inline constexpr const char* kCaptureHelp = "What 'reprise record' or 'reprise extract' wrote";
inline constexpr const char* kTimeoutHelp = "How long a launch may run before it counts as hung (10s)";
inline constexpr const char* kDeviceHelp = "The GPU to run on, as CUDA numbers them (0)";
inline constexpr const char* kAllowSkippedHelp =
    "Exit 0 even if some launches could not be compared; an undecided difference still exits 3";

inline void add_filter(CommandLine& line, capture::LaunchFilter& filter) {
  line.option("--kernel", "REGEX", filter.kernel, kKernelHelp);
  line.option("--module", "REGEX", filter.module, kModuleHelp);
  line.option("--operator", "REGEX", filter.operation, kOperatorHelp);
  line.option("--at", "FILE:LINE", filter.at, kAtHelp);
}

}  // namespace reprise::cli
