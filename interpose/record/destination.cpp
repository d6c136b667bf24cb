#include "record/destination.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "base/log.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/format/process_list.hpp"
#include "capture/write/process_writer.hpp"

namespace reprise::interpose {
namespace {

// Captures get shared, so of the environment they hold only these.
constexpr const char* kStoredVariables[] = {
    "CUDA_VISIBLE_DEVICES",    "CUDA_DEVICE_ORDER",    "CUDA_MODULE_LOADING",
    "CUDA_LAUNCH_BLOCKING",    "CUDA_FORCE_PTX_JIT",   "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE", "PYTORCH_CUDA_ALLOC_CONF",
};

// Empty when the file cannot be read, as another user's process cannot.
std::vector<std::string> proc_fields(int pid, const char* file, char separator) {
  std::ifstream input{fmt::format("/proc/{}/{}", pid, file)};
  std::vector<std::string> fields;
  for (std::string field; std::getline(input, field, separator);) fields.push_back(field);
  return fields;
}

struct ProcessStatus {
  int pid = 0;
  int parent = 0;
  std::uint64_t started = 0;  // clock ticks after boot
};

ProcessStatus status_of(int pid) {
  constexpr int kFieldsBetweenParentAndStart = 17;
  ProcessStatus status{pid};
  // The fields follow the program's name, which is in parentheses and may hold any character.
  const auto parts = proc_fields(pid, "stat", ')');
  std::istringstream fields{parts.empty() ? "" : parts.back()};
  std::string ignored;
  fields >> ignored >> status.parent;
  for (int i = 0; i < kFieldsBetweenParentAndStart; ++i) fields >> ignored;
  fields >> status.started;
  return status;
}

bool was_started_with_preload(int pid) {
  return std::ranges::any_of(proc_fields(pid, "environ", '\0'), [](const std::string& variable) {
    return variable.starts_with("LD_PRELOAD=") && variable.find("libreprise-preload") != std::string::npos;
  });
}

// A run is the oldest ancestor that was started with the preload, and all its descendants. Finding it this way needs
// no change to the environment, and no work in processes that never use CUDA.
ProcessStatus first_process_of_run() {
  ProcessStatus first = status_of(getpid());
  while (first.parent > 0 && was_started_with_preload(first.parent)) first = status_of(first.parent);
  return first;
}

std::time_t boot_time() {
  std::ifstream input{"/proc/stat"};
  std::time_t seconds = 0;
  for (std::string word; input >> word;)
    if (word == "btime") input >> seconds;
  return seconds;
}

// A process may outlive its launcher, and by then the folder may be another run's.
fs::path launchers_capture() {
  const char* output = std::getenv(options::option_variable("output").c_str());
  const char* run = std::getenv(options::kRunVariable);
  if (output == nullptr || run == nullptr) fail("the launcher's variables are gone");
  for (const fs::path& folder : {capture::replacement_path(output), fs::path{output}})
    if (is_present(capture::manifest_path(folder)) && capture::read_manifest(capture::manifest_path(folder)).run == run)
      return folder;
  fail("{} no longer holds the capture of this run", output);
}

std::atomic<bool> has_seen_a_context = false;

// No hook is ever called under Nsight Compute, so only the process's end can tell.
[[gnu::destructor]] void tell_if_bypassed() {
  if (!has_seen_a_context && std::getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != nullptr &&
      dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr)
    tell_unrecorded(
        "Nsight Compute sends its CUDA calls past reprise; record without it, then profile a launch with "
        "'reprise replay CAPTURE LAUNCH --under ncu'");
}

}  // namespace

void tell_unrecorded(const std::string& why) {
  has_seen_a_context = true;
  tell_user("the program runs on unrecorded: " + why);
  // The run's other processes may be recorded, and their capture must not pass for the whole run.
  try {
    if (under_launcher()) capture::ProcessList{launchers_capture()}.add({std::nullopt, why});
  } catch (const Error&) {
    // The user has been told.
  }
}

bool under_launcher() { return std::getenv(options::kRunVariable) != nullptr; }

fs::path open_capture(const options::RecordOptions& options) {
  has_seen_a_context = true;
  if (under_launcher()) return launchers_capture();
  const ProcessStatus first = first_process_of_run();
  const std::time_t started = boot_time() + static_cast<std::time_t>(first.started / sysconf(_SC_CLK_TCK));
  // The ranks of a job have no ancestor in common, but may have its name.
  const auto rank = capture::own_rank();
  std::string run = options.job.empty() && rank && rank->count != 1U ? rank->job : options.job;
  const Access access = run.empty() ? Access::owner : Access::group_if_shared;
  if (run.empty()) run = fmt::format("{}:{}:{}:{}", options::host_name(), first.pid, started, first.started);
  const capture::Manifest manifest = capture::new_manifest(run, proc_fields(first.pid, "cmdline", '\0'));
  fs::path wanted = fs::absolute(options::expand_output(options.output, first.pid, started)).lexically_normal();
  if (!wanted.has_filename()) wanted = wanted.parent_path();
  fs::path folder = wanted;
  for (int attempt = 1; !capture::create_or_join(folder, manifest, access); ++attempt)
    folder.replace_filename(fmt::format("{}-{}{}", wanted.stem().string(), attempt, wanted.extension().string()));
  return folder;
}

capture::ProcessInfo describe_process(Device& device, const options::RecordOptions& options) {
  capture::ProcessInfo info;
  info.host = options::host_name();
  info.pid = getpid();
  info.command = proc_fields(getpid(), "cmdline", '\0');
  for (const char* variable : kStoredVariables)
    if (const char* value = std::getenv(variable)) info.environment[variable] = value;
  int version = 0;
  device.cuDriverGetVersion(&version);
  info.driver_version = version;
  info.state = options.state;
  info.scope = options.scope;
  if (const auto rank = capture::own_rank()) {
    info.rank = rank->number;
    if (rank->count && !options.job.empty()) {
      info.ranks = 0;
      for (std::uint32_t number = 0; number < *rank->count; ++number) *info.ranks += options.rank.holds(number);
    }
  }
  info.selection = options.selection();
  info.on = options.on;
  if (options.lists_addresses()) info.lists_addresses = true;
  return info;
}

}  // namespace reprise::interpose
