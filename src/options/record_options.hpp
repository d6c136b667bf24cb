#pragma once

// The options of a recording. They travel from the launcher to the preload library as REPRISE_* variables.

#include <algorithm>
#include <chrono>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "capture/read/launch_filter.hpp"
#include "capture/write/job.hpp"

namespace reprise::options {

inline constexpr const char* kDefaultOutput = "capture.reprise";
// Set by the launcher alone: it has made the capture, and it prints the summary.
inline constexpr const char* kRunVariable = "REPRISE_RUN";

inline constexpr std::chrono::milliseconds kDefaultTimeout{10'000};

struct RecordOptions {
  std::string output = kDefaultOutput;
  capture::LaunchFilter filter;
  std::string nvtx;
  std::uint64_t skip = 0;
  std::optional<std::uint64_t> count;
  bool profiler_range = false;
  bool paused = false;
  capture::StateLevel state = capture::StateLevel::full;
  capture::Scope scope = capture::Scope::all;
  std::optional<std::chrono::milliseconds> checkpoint_every;
  std::optional<std::uint64_t> max_size;
  std::optional<std::uint64_t> max_memory;
  std::chrono::milliseconds timeout = kDefaultTimeout;
  std::chrono::milliseconds hold{500};
  capture::RankList rank;
  std::string job;
  bool force = false;
  bool aslr = true;
  std::vector<capture::Event> on;
  std::uint64_t keep = 32;
  std::string rules;
  bool split_graphs = false;
  bool stacks = false;
  bool framework = true;
  std::string observer;
  // These three come from the launcher.
  bool skips_pytorch = false;  // for goldens
  std::string spool;
  bool ends_at_hang = false;  // for `check --timeout`, which cannot begin until the program has ended

  bool waits_for(capture::Event event) const { return std::ranges::count(on, event) != 0; }
  bool times_launches() const { return waits_for(capture::Event::hang) || ends_at_hang; }
  bool follows_progress() const { return waits_for(capture::Event::fault) || times_launches(); }
  bool searches_values() const { return std::ranges::any_of(on, capture::is_in_values); }
  bool searches_each_launch() const { return searches_values() && state == capture::StateLevel::full; }

  bool uses_spool() const { return state == capture::StateLevel::checkpoint && !on.empty(); }

  // A plain log goes without, to stay cheap.
  bool finds_tensors() const { return framework && (state != capture::StateLevel::none || !observer.empty()); }
  bool finds_sites() const { return finds_tensors() || (framework && (!on.empty() || filter.has_sites())); }
  // Stored bytes show where each tensor ends by themselves, unless only some of them are to be stored.
  bool snapshots_by_tensor() const {
    return state == capture::StateLevel::digest ||
           (state == capture::StateLevel::full && scope == capture::Scope::reachable);
  }

  // Throws an Error that names the option, its variable and the remedy.
  static RecordOptions from_environment(bool has_launcher = false);

  // The options that select launches, as they would be typed.
  std::vector<std::string> selection() const;
  // For diff, which a flight recorder's capture is not meant for.
  bool lists_addresses() const { return state == capture::StateLevel::digest && on.empty(); }
};

// "max-size" -> "REPRISE_MAX_SIZE"
std::string option_variable(std::string_view option);

// Expands %h, %p, %t, %q{VAR} and %%.
std::string expand_output(std::string_view pattern, int pid, std::time_t time);

std::string host_name();

}  // namespace reprise::options
